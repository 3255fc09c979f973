"""Predicting for files and folders, and saving the results."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from conn_mask_rcnn.data.coco import IMAGE_LIST
from conn_mask_rcnn.data.images import is_image_file, list_images, read_alpha_and_profile
from conn_mask_rcnn.data.masks import split_components
from conn_mask_rcnn.data.parallel import thread_count
from conn_mask_rcnn.data.rle import encode_mask
from conn_mask_rcnn.drawing.cutouts import cutout
from conn_mask_rcnn.drawing.overlays import overlay
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.outputs import png_names, relative_names, write_instances, write_png
from conn_mask_rcnn.inference.prediction import Prediction
from conn_mask_rcnn.inference.predictor import Predictor

_PHOTO_KINDS = ("cutout", "overlay")  # those that show the photo's own pixels
PICTURE_KINDS = ("map", "mask", *_PHOTO_KINDS)

_Entry = tuple[dict[str, Any], list[dict[str, Any]]]


def find_photos(
    inputs: Sequence[str], output: Path, *, recursive: bool = False
) -> dict[Path, Path]:
    """The photos that files, folders and globs name, each once, with its name under `output`."""
    photos: dict[str, Path] = {}
    anchors = []
    for pattern in inputs:
        is_literal = os.path.lexists(pattern)
        matches = [pattern] if is_literal else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        found = []
        for match in map(Path, matches):
            if match.is_dir():
                found += list_images(match, recursive)
                anchors.append(match / "_")  # names start at the folder, not at the deepest one
            elif is_literal or is_image_file(match):
                found.append(match)
        found = _without_results(found, Path(pattern), output)
        if not found:
            hint = (
                ". --recursive looks in its subfolders"
                if Path(pattern).is_dir() and not recursive
                else ""
            )
            raise UserError(f"{pattern}: {'no images there' if matches else 'no such file'}{hint}")
        photos |= {os.path.abspath(photo): photo for photo in found}  # noqa: PTH100
    names = relative_names([*photos, *anchors])[: len(photos)]
    return dict(zip(photos.values(), names, strict=True))


def _without_results(photos: list[Path], pattern: Path, output: Path) -> list[Path]:
    """Leave out the pictures that an earlier run wrote, unless `pattern` points right at them."""
    folders = [(output / kind).resolve() for kind in PICTURE_KINDS]

    @cache
    def is_result(path: Path) -> bool:
        return any(map(path.resolve().is_relative_to, folders))

    if not (output / IMAGE_LIST).exists() or is_result(pattern):
        return photos
    return [photo for photo in photos if not is_result(photo.parent)]


@dataclass(frozen=True)
class PredictionJob:
    """Writes `output/<kind>/<name>.png` for each picture kind, and the two JSON lists."""

    predictor: Predictor
    output: Path
    kinds: Sequence[str]
    background: tuple[int, int, int] | None = None

    def run(self, photos: dict[Path, Path]) -> list[UserError]:
        """Process what `find_photos` found. Returns the errors of those that cannot be read."""
        targets = png_names(list(photos.values()))
        self._protect_inputs(list(photos), targets)
        if not (self.output / IMAGE_LIST).exists():
            write_instances(self.output, [], with_results=False)  # marks an interrupted run too
        failures: list[UserError] = []
        entries = self._process(photos, targets, failures.append)
        write_instances(self.output, entries, with_results="instances" in self.kinds)
        return failures

    def _protect_inputs(self, photos: list[Path], targets: list[Path]) -> None:
        paths = (self.output / kind / name for kind in self.kinds for name in targets)
        existing = {_identity(path) for path in paths if path.exists()}
        for photo in photos if existing else ():
            if photo.exists() and _identity(photo) in existing:
                raise UserError(
                    f"{photo} is an input, and a result would replace it: change --output"
                )

    def _process(
        self, photos: dict[Path, Path], targets: list[Path], fail: Callable[[UserError], None]
    ) -> Iterator[_Entry]:
        """One batch is written while the model works on the next."""
        jobs = zip(range(1, len(photos) + 1), photos, photos.values(), targets, strict=True)
        writing: list[Future[_Entry]] = []
        with (
            ThreadPoolExecutor(thread_count()) as pool,
            tqdm(total=len(photos), unit="photo", disable=None) as progress,
        ):
            for batch in self.predictor.batches(photos):
                yield from (future.result() for future in writing)
                writing = []
                for outcome, job in zip(batch, jobs, strict=False):
                    if isinstance(outcome, UserError):
                        fail(outcome)
                    else:
                        writing.append(pool.submit(self._save, *job, *outcome))
                progress.update(len(batch))
            yield from (future.result() for future in writing)

    def _save(
        self,
        number: int,
        source: Path,
        name: Path,
        target: Path,
        photo: np.ndarray,
        found: Prediction,
    ) -> _Entry:
        shows_photo = any(kind in _PHOTO_KINDS for kind in self.kinds)
        opacity, profile = read_alpha_and_profile(source) if shows_photo else (None, None)
        for kind in self.kinds:
            if kind in PICTURE_KINDS:
                picture = draw(
                    kind, photo, found, self.predictor.mask_threshold, self.background, opacity
                )
                path = self.output / kind / target
                write_png(path, picture, profile if kind in _PHOTO_KINDS else None)
        height, width = found.mask.shape
        image = {"id": number, "file_name": name.as_posix(), "height": height, "width": width}
        return image, self._results(found) if "instances" in self.kinds else []

    def _results(self, found: Prediction) -> list[dict[str, Any]]:
        """COCO results. Without an instance model, each connected part of the mask is one."""
        if found.masks is None or found.scores is None:
            masks = split_components(
                found.mask, self.predictor.model.cfg.DATASETS.MIN_COMPONENT_AREA
            )
            scores = [found.saliency[mask].mean() for mask in masks]
        else:
            masks, scores = list(found.masks), list(found.scores)
        return [
            {
                "category_id": 1,
                "score": float(score),
                "bbox": cv2.boundingRect(mask.view(np.uint8)),
                "segmentation": encode_mask(mask),
            }
            for mask, score in zip(masks, scores, strict=True)
        ]


def draw(
    kind: str,
    photo: np.ndarray,
    found: Prediction,
    mask_threshold: float = 0.5,
    background: tuple[int, int, int] | None = None,
    opacity: np.ndarray | None = None,
) -> np.ndarray:
    """One of PICTURE_KINDS, as `write_png` takes it.

    `opacity` is the photo's own uint8 (H, W) alpha. What it hides stays hidden.
    """
    if kind == "map":
        return cv2.convertScaleAbs(found.saliency, alpha=255)
    if kind == "mask":
        return found.mask.view(np.uint8) * 255
    if kind == "cutout":
        alpha = _alpha(found.saliency, mask_threshold)
        if opacity is not None:
            alpha *= opacity
            alpha /= 255
        return cutout(photo, alpha, background)
    if opacity is not None:
        photo = cutout(photo, opacity / np.float32(255), (255, 255, 255))
    return overlay(photo, found.mask[None] if found.masks is None else found.masks, found.scores)


def _alpha(saliency: np.ndarray, threshold: float) -> np.ndarray:
    """A ramp around the threshold: edges stay soft, and what is clearly out leaves no ghost."""
    reach = max(min(threshold, 1 - threshold) / 2, 1e-3)
    alpha = saliency - (threshold - reach)
    alpha /= 2 * reach
    return alpha.clip(0, 1, out=alpha)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
