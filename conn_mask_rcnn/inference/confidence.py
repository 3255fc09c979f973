"""How far a mask can be trusted, without a true one to compare it with."""

import cv2
import numpy as np

# A result below this is worth a look.
DOUBTFUL = 0.8
# Every outline is soft this far to either side, as a share of the map's longer side.
_OUTLINE_REACH = 0.015
# Doubt beyond that is about a whole part, and counts so many times.
_PART_WEIGHT = 20


def confidence_of(saliency: np.ndarray, threshold: float) -> float:
    """The mask's area over its area plus its doubt, for the network's float32 (h, w) map.

    A pixel's doubt is how far the map is from the mask there. An empty mask has a confidence of 0.
    """
    mask = (saliency > threshold).view(np.uint8)
    if not (area := cv2.countNonZero(mask)):
        return 0.0
    side = 2 * max(1, round(_OUTLINE_REACH * max(mask.shape))) + 1
    is_outline = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
    doubt = np.abs(saliency - mask)
    on_outline = float(np.vdot(doubt, is_outline.astype(np.float32)))
    return area / (area + on_outline + _PART_WEIGHT * max(0, float(doubt.sum()) - on_outline))
