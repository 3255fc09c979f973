"""A method's best and worst images, as small pictures for the page."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from conn_mask_rcnn.data.images import read_image
from conn_mask_rcnn.data.map_files import read_map
from conn_mask_rcnn.data.masks import read_binary_mask
from conn_mask_rcnn.drawing.mistakes import error_picture
from conn_mask_rcnn.drawing.sheets import fit_within
from conn_mask_rcnn.metrics.folders import ScoredFile
from conn_mask_rcnn.metrics.maps import resize_to_truth
from conn_mask_rcnn.reporting.truths import Truths

_PICTURE_SIDE = 280


@dataclass(frozen=True)
class Example:
    """`pictures` are WebP files by caption: the photo if known, truth, prediction and errors."""

    name: str
    f: float
    mae: float
    pictures: dict[str, bytes]


@dataclass(frozen=True)
class Gallery:
    dataset: str
    method: str
    best: list[Example]
    worst: list[Example]


def make_gallery(method: str, truths: Truths, files: Sequence[ScoredFile], size: int) -> Gallery:
    """Up to `size` images from each end of the ranking by F, none of them twice.

    Images with no object are left out, as their F is 0 even when the map is right.
    """
    with_objects = [file for file in files if file.score.counts[1].any()]
    ranked = sorted(with_objects, key=lambda file: (-file.score.f, file.score.mae))
    best = ranked[: min(size, (len(ranked) + 1) // 2)]
    worst = ranked[len(best) :][::-1][:size]
    examples = ([_illustrate(file, truths) for file in end] for end in (best, worst))
    return Gallery(truths.name, method, *examples)


def _illustrate(file: ScoredFile, truths: Truths) -> Example:
    truth = read_binary_mask(file.truth_path)
    saliency = resize_to_truth(read_map(file.prediction_path, lambda: file.score.recall > 0), truth)
    photo = truths.photos.get(file.truth_path)
    pictures = {"Photo": _thumbnail(read_image(photo))} if photo else {}
    pictures["Truth"] = _thumbnail(truth * np.uint8(255))
    pictures["Prediction"] = _thumbnail(saliency)
    pictures["Errors"] = _thumbnail(error_picture(saliency, truth))
    return Example(file.name, file.score.f, file.score.mae, pictures)


def _thumbnail(picture: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(fit_within(picture, _PICTURE_SIDE)).save(content, "WEBP", quality=85, method=2)
    return content.getvalue()
