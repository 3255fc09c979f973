"""What a model finds in one photo."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np


@dataclass(frozen=True, eq=False)
class Prediction:
    """All at the size of the upright photo. The last three are None without an instance model.

    Attributes:
        saliency: float32 (H, W) in [0, 1].
        mask: bool (H, W), where the saliency is above the mask threshold.
        masks: bool (N, H, W), best first. They do not overlap.
        scores: float32 (N,) in [0, 1].
        boxes: float32 (N, 4) as x0, y0, x1, y1 in pixels, tight around the masks.
    """

    saliency: np.ndarray
    mask: np.ndarray
    masks: np.ndarray | None = None
    scores: np.ndarray | None = None
    boxes: np.ndarray | None = None


class Maps(NamedTuple):
    """What a runtime gives for one photo: less to move off a GPU than the masks would be."""

    saliency: np.ndarray  # float32 (h, w)
    owners: np.ndarray | None = None  # uint8 (h, w): 0, or k + 1 where instance k lies
    scores: np.ndarray | None = None  # float32 (K,)


def assemble(
    maps: Maps, size: tuple[int, int], mask_threshold: float, score_threshold: float
) -> Prediction:
    """The prediction for a photo of (width, height) `size`, which the maps may be smaller than."""
    saliency = cv2.resize(maps.saliency, size)  # always a copy, which frees a GPU's staging memory
    if maps.owners is None or maps.scores is None:
        return Prediction(saliency, saliency > mask_threshold)
    wanted = np.flatnonzero(maps.scores >= score_threshold)
    masks = maps.owners == (wanted + 1).astype(np.uint8).reshape(-1, 1, 1)
    if not (is_found := masks.any((1, 2))).all():
        wanted, masks = wanted[is_found], masks[is_found]
    if maps.owners.shape != saliency.shape:
        masks = _enlarge(masks, size)
    boxes = np.empty((len(masks), 4), np.float32)
    for mask, box in zip(masks, boxes, strict=True):
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        box[:] = x, y, x + width, y + height
    return Prediction(saliency, saliency > mask_threshold, masks, maps.scores[wanted], boxes)


def _enlarge(masks: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """bool (N, h, w) to (N, height, width)."""
    enlarged = np.empty((len(masks), size[1], size[0]), bool)
    for mask, target in zip(masks, enlarged, strict=True):
        # Clearly over half, so that rounding cannot give a pixel to two instances.
        np.greater(cv2.resize(mask.view(np.uint8) * 255, size), 128, out=target)
    return enlarged
