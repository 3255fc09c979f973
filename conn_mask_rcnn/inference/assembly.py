"""From a network's maps to a prediction at the photo's size."""

from copy import deepcopy
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from conn_mask_rcnn.inference.confidence import confidence_of
from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.inference.prediction import Origin, Prediction
from conn_mask_rcnn.inference.subject import Subject
from conn_mask_rcnn.matting.mattes import Matte
from conn_mask_rcnn.matting.pyramid import halved, largest_within
from conn_mask_rcnn.media.images import Photo
from conn_mask_rcnn.media.owners import absorb_specks, enlarge_owners, mask_levels, owner_windows

# Masks are worked out at up to this many pixels, and interpolated beyond.
WORKING_PIXELS = 4_200_000
# In a photo of up to this many pixels, a network's own outline is exact enough.
_PLAIN_PIXELS = 500_000
# How far a map that is enlarged in 8 bits may lie from the exact one.
_ROUNDING = 3 / 255


class Settings(NamedTuple):
    mask_threshold: float
    score_threshold: float
    refine_edges: bool  # in a large photo, outlines follow the matte
    threads: int
    divides: bool = False  # the instances share out the mask, and have no outline of their own


def network_level(levels: list[np.ndarray], canvas: int) -> np.ndarray:
    """The copy of a photo that a network takes: the smallest that fills any canvas it has."""
    usable = levels[: largest_within(levels, WORKING_PIXELS) + 1]
    if _is_large(levels) and 0 < 2 * canvas <= min(levels[0].shape[:2]):
        return halved(levels[0])
    return next((level for level in usable if 0 < canvas <= min(level.shape[:2])), usable[-1])


def _is_large(levels: list[np.ndarray]) -> bool:
    return levels[-1].size // 3 > _PLAIN_PIXELS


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
    # Copies free a GPU's staging memory.
    maps = _without_low_scores(deepcopy(maps), settings)
    outlined = None if settings.divides else maps.owners
    matte = Matte(levels, maps.saliency, outlined, threshold, settings.threads)
    is_refined = settings.refine_edges and _is_large(levels)
    if is_refined:
        saliency = matte.refined_saliency()
        mask = _enlarged_above(cv2.convertScaleAbs(saliency, alpha=255), 255 * threshold, size)
    else:
        saliency = matte.saliency
        mask = cv2.resize(saliency, size) > threshold
    if alpha is not None:
        mask &= alpha > 0
    make_saliency = partial(_enlarged_saliency, saliency, mask, threshold, alpha)
    confidence = confidence_of(maps.saliency, threshold)
    if maps.owners is None or maps.scores is None:
        return Prediction(make_saliency, mask, confidence=confidence, subject=Subject(photo, matte))

    if settings.divides:
        owned = mask
    elif is_refined:
        owned = _enlarged_above(matte.outline, 127, size)
    else:
        owned = enlarge_mask(maps.owners > 0, size, None)
    owners = enlarge_owners(maps.owners, owned if alpha is None else owned & (alpha > 0))
    if settings.divides or is_refined:
        absorb_specks(owners)
    if settings.divides:
        np.not_equal(owners, 0, out=mask)  # in place, so that `make_saliency` follows
    found, masks, boxes = _split(owners)
    return Prediction(
        make_saliency,
        mask,
        masks,
        maps.scores[found],
        boxes,
        np.zeros(len(found), np.int64) if maps.classes is None else maps.classes[found],
        None if maps.ids is None else maps.ids[found],
        confidence=confidence,
        subject=Subject(photo, matte, owners, (found + 1).tolist()),
        origin=Origin(maps, partial(_assemble_chosen, photo, levels, settings, full_size)),
    )


def _assemble_chosen(
    photo: Photo, levels: list[np.ndarray], settings: Settings, full_size: bool, maps: Maps
) -> Prediction:
    """For the maps of what a user has chosen, which stays whatever it scores."""
    settings = settings._replace(score_threshold=0.0, divides=True)
    return assemble(maps, photo, levels, settings, full_size=full_size)


def _without_low_scores(maps: Maps, settings: Settings) -> Maps:
    if maps.owners is None or maps.scores is None:
        return maps
    kept = np.flatnonzero(maps.scores >= settings.score_threshold) + 1
    numbers = np.zeros(256, np.uint8)
    numbers[kept] = kept
    return maps._replace(owners=cv2.LUT(maps.owners, numbers))


def _split(owners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The (N,) instances that have pixels, their (N, H, W) masks and (N, 4) boxes."""
    windows = owner_windows(owners)
    masks = np.zeros((len(windows), *owners.shape), bool)
    boxes = np.empty((len(windows), 4), np.float32)
    for (number, (rows, columns)), mask, box in zip(windows.items(), masks, boxes, strict=True):
        np.equal(owners[rows, columns], number, out=mask[rows, columns])
        box[:] = columns.start, rows.start, columns.stop, rows.stop
    return np.array(list(windows), np.int64) - 1, masks, boxes


def _enlarged_saliency(
    small: np.ndarray, mask: np.ndarray, threshold: float, alpha: np.ndarray | None
) -> np.ndarray:
    """float32 of the shape of `mask`, and above the threshold exactly there."""
    saliency, level = cv2.resize(small, mask.shape[::-1]), np.float32(threshold)
    if alpha is not None:
        saliency[alpha == 0] = 0
    differs = np.flatnonzero((saliency > level) != mask)
    # Anything but rounding is a speck that the mask has lost.
    lowered = np.where(saliency.flat[differs] > level + _ROUNDING, 0, level)
    saliency.flat[differs] = np.where(mask.flat[differs], np.nextafter(level, 1), lowered)
    return saliency


def _enlarged_above(levels: np.ndarray, level: float, size: tuple[int, int]) -> np.ndarray:
    """bool at a (width, height) `size`: where uint8 (h, w) `levels` are above a level."""
    large = cv2.resize(levels, size)
    return cv2.threshold(large, level, 1, cv2.THRESH_BINARY, large)[1].view(bool)


def owners_at_photo_size(found: Prediction) -> np.ndarray:
    """uint8 (H, W), with n + 1 where `found.masks[n]` lies, though `found` may be smaller.

    The instances share out their enlarged union, so that no pixel between two of them is lost.
    """
    photo, owners, labels = found.subject.photo, found.subject.owners, found.subject.labels
    assert owners is not None and labels is not None
    positions = np.zeros(256, np.uint8)
    positions[list(labels)] = range(1, len(labels) + 1)
    owners = cv2.LUT(owners, positions)
    if owners.shape == photo.pixels.shape[:2]:
        return owners
    return enlarge_owners(owners, enlarge_mask(owners > 0, photo.pixels.shape[1::-1], photo.alpha))


def enlarge_mask(mask: np.ndarray, size: tuple[int, int], alpha: np.ndarray | None) -> np.ndarray:
    """bool (h, w) at a (width, height) `size`, without what an `alpha` of that size hides."""
    if mask.shape != size[::-1]:
        mask = _enlarged_above(mask_levels(mask), 127, size)
    return mask if alpha is None else np.logical_and(mask, alpha)
