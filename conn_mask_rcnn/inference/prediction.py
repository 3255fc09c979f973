"""What a model finds in one photo."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np


@dataclass(frozen=True, eq=False)
class Prediction:
    """All at the size of the upright photo. The last four are None without an instance model.

    Attributes:
        saliency: float32 (H, W) in [0, 1].
        mask: bool (H, W), where the saliency is above the mask threshold.
        masks: bool (N, H, W), best first. They do not overlap.
        scores: float32 (N,) in [0, 1].
        boxes: float32 (N, 4) as x0, y0, x1, y1 in pixels, tight around the masks.
        classes: int64 (N,), positions in `Predictor.class_names`.
    """

    saliency: np.ndarray
    mask: np.ndarray
    masks: np.ndarray | None = None
    scores: np.ndarray | None = None
    boxes: np.ndarray | None = None
    classes: np.ndarray | None = None


class Maps(NamedTuple):
    """What a runtime gives for one photo: less to move off a GPU than the masks would be."""

    saliency: np.ndarray  # float32 (h, w)
    owners: np.ndarray | None = None  # uint8 (h, w): 0, or k + 1 where instance k lies
    scores: np.ndarray | None = None  # float32 (K,)
    classes: np.ndarray | None = None  # int64 (K,), or None where there is one class


def assemble(
    maps: Maps,
    size: tuple[int, int],
    mask_threshold: float,
    score_threshold: float,
    alpha: np.ndarray | None = None,
) -> Prediction:
    """The prediction at a (width, height) `size`, which the maps may be smaller than.

    Nothing is found where the photo's uint8 (H, W) `alpha` is 0.
    """
    saliency = cv2.resize(maps.saliency, size)  # always a copy, which frees a GPU's staging memory
    if alpha is not None:
        alpha = cv2.resize(alpha, size, interpolation=cv2.INTER_AREA)
        saliency[alpha == 0] = 0
    if maps.owners is None or maps.scores is None:
        return Prediction(saliency, saliency > mask_threshold)
    wanted = np.flatnonzero(maps.scores >= score_threshold)
    masks = np.empty((len(wanted), size[1], size[0]), bool)
    boxes = np.empty((len(wanted), 4), np.float32)
    for index, mask, box in zip(wanted.tolist(), masks, boxes, strict=True):
        mask[:] = enlarge_mask(maps.owners == index + 1, size, alpha)
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        box[:] = x, y, x + width, y + height
    if not (is_found := boxes[:, 2] > 0).all():
        wanted, masks, boxes = wanted[is_found], masks[is_found], boxes[is_found]
    classes = np.zeros(len(wanted), np.int64) if maps.classes is None else maps.classes[wanted]
    return Prediction(
        saliency, saliency > mask_threshold, masks, maps.scores[wanted], boxes, classes
    )


def enlarge_mask(mask: np.ndarray, size: tuple[int, int], alpha: np.ndarray | None) -> np.ndarray:
    """bool (h, w) at a (width, height) `size`, without what an `alpha` of that size hides."""
    if mask.shape != size[::-1]:
        levels = cv2.resize(mask.view(np.uint8) * 255, size)
        # Clearly over half, so that rounding cannot give a pixel to two instances.
        mask = cv2.threshold(levels, 128, 1, cv2.THRESH_BINARY, levels)[1].view(bool)
    return mask if alpha is None else np.logical_and(mask, alpha)
