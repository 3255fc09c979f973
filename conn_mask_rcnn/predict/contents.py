"""The functions that the table of outputs names: from a prediction to the content of its files.

The prediction may be smaller than the photo. It is then enlarged in 8 bits, one map at a time, so
that a photo of 200 MP needs little more memory than its own pixels.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from conn_mask_rcnn.drawing.overlays import draw_masks
from conn_mask_rcnn.inference import Prediction
from conn_mask_rcnn.inference.assembly import enlarge_mask
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.inference.outputs import json_list, with_image
from conn_mask_rcnn.inference.subject import Backdrop
from conn_mask_rcnn.media.masks import split_components
from conn_mask_rcnn.media.rle import encode_mask
from conn_mask_rcnn.predict.ledger import Result, Source

_OPAQUE_SUFFIXES = (".jpg", ".mp4")


@dataclass(frozen=True, eq=False)
class Style:
    """How cut-outs look. A `margin` crops them. A change to any field makes them anew."""

    background: Backdrop | None = None
    margin: float | None = None

    def for_format(self, suffix: str) -> "Style":
        """On white, where the format has no transparency and no background was chosen."""
        if self.background is None and suffix in _OPAQUE_SUFFIXES:
            return replace(self, background=(255, 255, 255))
        return self

    def __str__(self) -> str:
        values = dict(vars(self))
        if isinstance(picture := self.background, np.ndarray):
            values["background"] = f"{picture.shape} {hashlib.sha256(picture.data).hexdigest():.16}"
        return " ".join(map(str, values.values()))


class Context(NamedTuple):
    model: Model
    style: Style = Style()
    in_place: bool = False  # nothing needs the photo's pixels afterwards


def saliency_map(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    photo = found.subject.photo
    levels = cv2.resize(cv2.convertScaleAbs(found.saliency, alpha=255), photo.pixels.shape[1::-1])
    yield levels if photo.alpha is None else cv2.bitwise_and(levels, levels, mask=photo.alpha)


def mask(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    levels = _at_photo_size(found.mask, found).view(np.uint8)
    is_copy = levels.shape != found.mask.shape
    yield np.multiply(levels, 255, out=levels if is_copy else None)


def cutout(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    style = context.style
    yield found.subject.cut_out(style.background, None, style.margin, in_place=context.in_place)


def instance_cutouts(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    for index in range(len(found.subject.labels or ())):
        yield found.subject.cut_out(context.style.background, index, context.style.margin)


def overlay(found: Prediction, context: Context) -> Iterator[np.ndarray]:
    canvas = found.subject.photo.flattened()
    if canvas is found.subject.photo.pixels and not context.in_place:
        canvas = canvas.copy()
    masks = found.mask[None] if found.masks is None else found.masks
    ids = range(len(masks)) if found.ids is None else found.ids.tolist()
    draw_masks(canvas, ids, lambda index: _at_photo_size(masks[index], found), found.scores)
    yield canvas


def coco_results(found: Prediction, context: Context) -> Iterator[str]:
    """JSON of what images.json adds about the photo, and of its COCO results.

    Without an instance model, each connected part of the mask is one result.
    """
    model, results = context.model, []
    if found.masks is None or found.scores is None or found.classes is None:
        masks = split_components(found.mask, model.cfg.DATASETS.MIN_COMPONENT_AREA)
        scores, classes = [found.saliency[each].mean() for each in masks], [0] * len(masks)
    else:
        masks, scores, classes = list(found.masks), list(found.scores), found.classes.tolist()
    for small, score, position in zip(masks, scores, classes, strict=True):
        full = _at_photo_size(small, found)
        shape = {"bbox": cv2.boundingRect(full.view(np.uint8)), "segmentation": encode_mask(full)}
        results.append(model.coco_category(position) | {"score": float(score)} | shape)
    yield json.dumps([{"has_classes": model.kind.has_classes}, results])


def coco_result_list(rows: Iterable[tuple[Source, Result]], model: Model) -> Iterator[str]:
    return json_list(
        with_image(found, source.coco_image())
        for source, result in rows
        for found in json.loads(result.content)[1]
    )


def _at_photo_size(small: np.ndarray, found: Prediction) -> np.ndarray:
    photo = found.subject.photo
    return enlarge_mask(small, photo.pixels.shape[1::-1], photo.alpha)
