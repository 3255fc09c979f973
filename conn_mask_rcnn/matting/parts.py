"""Each part of a subject is in or out as a whole, and only its outline is soft.

All maps here are uint8 (H, W), and a pixel is inside where it is above 127.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from conn_mask_rcnn.media.owners import mask_levels, square

# Parts are found on a copy with the area of a square of this side, whatever the photo's size.
_GRID_SIDE = 256
_DOUBT_LEVELS = 38, 217
# Doubt that is narrower than this on the grid is only the blur of an outline.
_PART = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))
# Over that width, a part's levels differ by no more than this. In a mane of hair they fall further.
_PART_SPREAD = 80
# How far each level of a doubted part moves. Its outline then lies at a level of 64 or of 191.
_PUSH = np.interp(range(256), (0, 64, 191, 255), (0, 64, 64, 0)).astype(np.float32)
_SURE, _LIKELY = 230, 160
# A hole is sure below this. A small map blurs a gap, so that it seldom gets near 0.
_OPEN = 64
# A piece with no sure pixel is debris, or a stain if it is a hole, below this share of the subject.
_DEBRIS_SHARE = 0.05
# A limb counts as at least so many pixels deep, and a body as at most so many.
_LIMB_DEPTH, _BODY_DEPTH = 4, 32
# A smudge has levels in this range, which differ by no more than that. A fringe of fur is steeper.
_SMUDGE_LEVELS, _SMUDGE_SPREAD = (40, 215), 60
# A patch inside the object is a hole only if some of it is clearer than this.
_HOLE_OPACITY = 64
# A patch on its own is a part only if both the map and alpha rise above this in it.
_PART_OPACITY = 223
# Alpha up to this is a haze, which reaches so many pixels around a ghost.
_HAZE, _HAZE_REACH = 24, 8


def _ramp(start: int, end: int) -> np.ndarray:
    """A table of levels that rises from 0 at `start` to 255 at `end`."""
    return np.interp(range(256), (start, end), (0, 255)).round().astype(np.uint8)


_IN_OR_OUT, _IN_UNLESS_CLEAR = _ramp(96, 160), _ramp(24, 88)
_CORE_BY_SHARE_OF_DEPTH = _ramp(100, 200)
_FLAT_BY_CONTRAST = ~_ramp(12, 32)
_STRANDS_BY_STREAKS = _ramp(5, 10)


class Parts(NamedTuple):
    levels: np.ndarray  # uint8 (H, W): the map, shifted so that each part is on one side of 127
    doubted: np.ndarray  # uint8 (H, W): 255 on a part that was decided as a whole, fading to 0


def decide_parts(levels: np.ndarray) -> Parts:
    """Where a map is doubtful over a wide area, that area goes the way that its mean leans."""
    size, scale = levels.shape[::-1], _GRID_SIDE / math.sqrt(levels.size)
    grid = cv2.resize(levels, [math.ceil(side * scale) for side in size])
    doubt = cv2.dilate(_plateaus(grid, _PART, _DOUBT_LEVELS, _PART_SPREAD), _PART)
    if not doubt.any():
        return Parts(_without_debris(levels), np.zeros_like(levels))
    around = cv2.dilate(doubt, _PART)
    count, parts = cv2.connectedComponents(around)
    leanings = np.bincount(parts[doubt > 0], grid[doubt > 0] - 127.5, count)
    pixel_pushes = np.sign(leanings).astype(np.float32)[np.asarray(parts)]
    push, doubted = (
        cv2.resize(cv2.blur(each, _PART.shape), size) for each in (pixel_pushes, around)
    )
    pushed = cv2.add(levels, push * cv2.LUT(levels, _PUSH), dtype=cv2.CV_8U)
    # A subject that is doubted all over is still better than none.
    return Parts(_without_debris(pushed if pushed.max() > 127 else levels), doubted)


def without_ghosts(
    alpha: np.ndarray, image: np.ndarray, prior: np.ndarray, doubted: np.ndarray
) -> np.ndarray:
    """The alpha that a network made of `prior`, opaque or clear but for its outline and hair.

    The network judges by the colours of the uint8 (H, W, 3) `image`, so it takes a pale limb on a
    pale ground for half transparent.
    """
    hard = _harden(alpha, _IN_UNLESS_CLEAR, _cores(prior))
    hard = _harden(hard, _IN_OR_OUT, np.maximum.reduce([doubted, _flat(image), _smudges(hard)]))
    return _mix(alpha, hard, _strands(alpha) * ~_solid(alpha, prior))


def without_islands(alpha: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The alpha that a network made of `prior`, without loose patches that are no part or hole."""
    alpha = alpha.copy()
    is_solid, is_inside = _solid(alpha, prior), prior > 127
    anchors = is_solid if is_solid.any() else is_inside
    # A haze does not hold a part on. It does hold hair, which the map does not claim.
    if (loose := _islands(alpha > _HAZE, anchors)).any():
        ghosts = cv2.dilate(
            (loose & ~_islands(loose, is_inside)).view(np.uint8), square(_HAZE_REACH)
        )
        alpha[ghosts.view(bool) & (loose | (alpha <= _HAZE))] = 0
    alpha[_islands(alpha > 0, anchors)] = 0
    alpha[_islands(alpha < 255, alpha < _HOLE_OPACITY)] = 255
    return alpha


def _islands(mask: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The connected patches of a bool (H, W) mask that hold no anchor."""
    count, patches = cv2.connectedComponents(mask.view(np.uint8))
    is_island = np.arange(count) > 0
    is_island[patches.compress(anchors.ravel())] = False
    return is_island.take(np.asarray(patches, np.int32)) if is_island.any() else np.zeros_like(mask)


def _solid(alpha: np.ndarray, prior: np.ndarray) -> np.ndarray:
    return np.minimum(alpha, prior) > _PART_OPACITY


def _cores(prior: np.ndarray) -> np.ndarray:
    """255 along the middle of each limb and deep inside a body, fading to 0 towards the outline."""
    depth = cv2.distanceTransform((prior > _LIKELY).view(np.uint8), cv2.DIST_L2, 3)
    depth = cv2.convertScaleAbs(np.minimum(depth, _BODY_DEPTH))
    deepest = np.maximum(cv2.dilate(depth, square(_BODY_DEPTH // 2)), _LIMB_DEPTH)
    return cv2.LUT(cv2.divide(depth, deepest, scale=255), _CORE_BY_SHARE_OF_DEPTH)


def _flat(image: np.ndarray) -> np.ndarray:
    """255 where the photo has one colour, and so neither an edge nor hair."""
    contrasts = cv2.split(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, square(3)))
    return cv2.LUT(np.maximum.reduce(contrasts), _FLAT_BY_CONTRAST)


def _smudges(alpha: np.ndarray) -> np.ndarray:
    """255 on and around the areas that are evenly half transparent."""
    smudges = _plateaus(cv2.blur(alpha, (5, 5)), square(4), _SMUDGE_LEVELS, _SMUDGE_SPREAD)
    return cv2.blur(cv2.dilate(smudges, square(10)), (7, 7))


def _plateaus(
    levels: np.ndarray, window: np.ndarray, limits: tuple[int, int], spread: int
) -> np.ndarray:
    """255 where all levels in the window are within the limits, and at most `spread` apart."""
    low, high = cv2.erode(levels, window), cv2.dilate(levels, window)
    return mask_levels((low >= limits[0]) & (high <= limits[1]) & (high - low <= spread))


def _strands(alpha: np.ndarray) -> np.ndarray:
    """255 in hair, where alpha has streaks. A median removes those, and keeps edges."""
    streaks = cv2.absdiff(alpha, cv2.medianBlur(alpha, 5))
    return cv2.LUT(cv2.blur(streaks, (15, 15)), _STRANDS_BY_STREAKS)


def _harden(alpha: np.ndarray, curve: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return _mix(cv2.LUT(alpha, curve), alpha, weight)


def _mix(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`first` where the weight is 255, and `second` where it is 0."""
    share = cv2.multiply(first, weight, scale=1 / 255)
    return cv2.add(share, cv2.multiply(second, ~weight, scale=1 / 255))


def _without_debris(levels: np.ndarray) -> np.ndarray:
    """The map, without the small pieces and holes that the map is nowhere sure of."""
    kept = levels.copy()
    outlines, nesting = cv2.findContours(
        (levels > 127).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    areas = [cv2.contourArea(outline) for outline in outlines]
    limit = _DEBRIS_SHARE * max(areas, default=0)
    for index in np.flatnonzero(np.less(areas, limit)):
        left, top, width, height = cv2.boundingRect(outlines[index])
        box = np.s_[top : top + height, left : left + width]
        piece = np.zeros((height, width), np.uint8)
        cv2.drawContours(piece, outlines, index, 1, cv2.FILLED, offset=(-left, -top))
        own, is_hole = levels[box][piece > 0], nesting[0, index, 3] >= 0
        is_sure = own.min() < _OPEN if is_hole else own.max() > _SURE
        if not is_sure:
            kept[box][piece > 0] = 255 if is_hole else 0
    return kept
