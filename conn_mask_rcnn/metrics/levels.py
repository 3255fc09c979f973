"""A map's counts: how many background and foreground pixels have each of its 256 grey levels.

Most scores depend on nothing else, so one pass over the pixels serves them at every threshold.
"""

import cv2
import numpy as np

LEVELS = 256
HALF = LEVELS // 2  # The lowest level above 0.5.

_INTENSITIES = np.arange(LEVELS) / (LEVELS - 1)


def count_levels(prediction: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The (2, 256) counts of a uint8 (H, W) map, outside and inside a bool (H, W) mask."""
    planes = [truth.view(np.uint8), prediction]
    return cv2.calcHist(planes, [0, 1], None, [2, LEVELS], [0, 2, 0, LEVELS]).astype(np.float64)


def stretched_values(counts: np.ndarray) -> np.ndarray:
    """(256,): what each level becomes when the map's darkest goes to 0 and its brightest to 1."""
    present = _INTENSITIES[counts.any(axis=0)]
    low, high = present[0], present[-1]
    return _INTENSITIES if low == high else ((_INTENSITIES - low) / (high - low)).clip(0, 1)


def stretched_counts(counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The (2, 256) counts of the stretched map. It is truncated, as in the published tools."""
    levels = (values * (LEVELS - 1)).astype(np.intp)
    return np.array([np.bincount(levels, row, LEVELS) for row in counts])


def at_or_above(counts: np.ndarray) -> np.ndarray:
    """(2, 256): the pixels that each threshold marks. The first threshold marks them all."""
    return counts[:, ::-1].cumsum(axis=1, dtype=np.float64)[:, ::-1]
