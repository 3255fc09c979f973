"""From a network's maps to a prediction at the photo's size."""

from typing import NamedTuple

import cv2
import numpy as np

from conn_mask_rcnn.inference.prediction import Prediction
from conn_mask_rcnn.inference.subject import Subject
from conn_mask_rcnn.matting.mattes import Matte
from conn_mask_rcnn.matting.pyramid import largest_within
from conn_mask_rcnn.media.images import Photo

# Masks are worked out at up to this many pixels, and interpolated beyond.
WORKING_PIXELS = 4_200_000
# In a photo of up to this many pixels, a network's own outline is exact enough.
_PLAIN_PIXELS = 500_000


class Maps(NamedTuple):
    """What a runtime gives for one photo: less to move off a GPU than the masks would be."""

    saliency: np.ndarray  # float32 (h, w)
    owners: np.ndarray | None = None  # uint8 (h, w): 0, or k + 1 where instance k lies
    scores: np.ndarray | None = None  # float32 (K,)
    classes: np.ndarray | None = None  # int64 (K,), or None where there is one class
    ids: np.ndarray | None = None  # int64 (K,), in a video


class Settings(NamedTuple):
    mask_threshold: float
    score_threshold: float
    refine_edges: bool  # in a large photo, outlines follow the matte
    threads: int


def network_level(levels: list[np.ndarray], canvas: int) -> np.ndarray:
    """The copy of a photo that a network takes: the smallest that fills any canvas it has."""
    usable = levels[: largest_within(levels, WORKING_PIXELS) + 1]
    return next((level for level in usable if 0 < canvas <= min(level.shape[:2])), usable[-1])


def assemble(
    maps: Maps,
    photo: Photo,
    levels: list[np.ndarray],
    settings: Settings,
    *,
    full_size: bool = True,
) -> Prediction:
    """Unless `full_size`, the maps and masks stay within WORKING_PIXELS.

    `levels` is the photo's pyramid. Nothing is found where the photo is transparent.
    """
    shown = photo.pixels if full_size else levels[largest_within(levels, WORKING_PIXELS)]
    size, threshold = (shown.shape[1], shown.shape[0]), settings.mask_threshold
    alpha = photo.alpha
    if alpha is not None:
        alpha = cv2.resize(alpha, size, interpolation=cv2.INTER_AREA)
    owners, wanted = None, np.zeros(0, np.int64)
    if maps.owners is not None and maps.scores is not None:
        wanted = np.flatnonzero(maps.scores >= settings.score_threshold)
        kept_labels = np.zeros(256, np.uint8)
        kept_labels[wanted + 1] = wanted + 1
        owners = cv2.LUT(maps.owners, kept_labels)
    # Copies free a GPU's staging memory.
    matte = Matte(levels, maps.saliency.copy(), owners, threshold, settings.threads)
    is_refined = settings.refine_edges and photo.pixels.size // 3 > _PLAIN_PIXELS
    saliency = matte.refined_saliency() if is_refined else matte.saliency
    saliency = saliency if saliency.shape[::-1] == size else cv2.resize(saliency, size)
    if alpha is not None:
        saliency[alpha == 0] = 0
    if owners is None or maps.scores is None:
        return Prediction(saliency, saliency > threshold, subject=Subject(photo, matte))

    if is_refined:
        owners, inside = matte.territories, cv2.resize(matte.coarse_opacity, size) > 127
        alpha = inside if alpha is None else np.logical_and(inside, alpha)
    masks = np.empty((len(wanted), size[1], size[0]), bool)
    boxes = np.empty((len(wanted), 4), np.float32)
    for index, mask, box in zip(wanted.tolist(), masks, boxes, strict=True):
        mask[:] = enlarge_mask(owners == index + 1, size, alpha)
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        box[:] = x, y, x + width, y + height
    if not (is_found := boxes[:, 2] > 0).all():
        wanted, masks, boxes = wanted[is_found], masks[is_found], boxes[is_found]
    return Prediction(
        saliency,
        saliency > threshold,
        masks,
        maps.scores[wanted],
        boxes,
        np.zeros(len(wanted), np.int64) if maps.classes is None else maps.classes[wanted],
        None if maps.ids is None else maps.ids[wanted],
        subject=Subject(photo, matte, (wanted + 1).tolist()),
    )


def enlarge_mask(mask: np.ndarray, size: tuple[int, int], alpha: np.ndarray | None) -> np.ndarray:
    """bool (h, w) at a (width, height) `size`, without what an `alpha` of that size hides."""
    if mask.shape != size[::-1]:
        levels = cv2.resize(mask.view(np.uint8) * 255, size)
        # Clearly over half, so that rounding cannot give a pixel to two instances.
        mask = cv2.threshold(levels, 128, 1, cv2.THRESH_BINARY, levels)[1].view(bool)
    return mask if alpha is None else np.logical_and(mask, alpha)
