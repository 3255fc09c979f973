"""S-measure (Fan et al. 2017), E-measure (Fan et al. 2018) and weighted F (Margolin et al. 2014).

They give PySODMetrics' figures. The first two need only how many foreground and background pixels
have each level, and the third looks at neighbours only beside the object.
"""

from itertools import product

import cv2
import numpy as np

from conn_mask_rcnn.metrics.boundary import box_around, distances_to
from conn_mask_rcnn.metrics.levels import at_or_above, count_levels

PROTOCOL = """\
s_measure, weighted_f: means over the images, on the stretched map, as in PySODMetrics.
max_e, e_measure, adaptive_e: the E-measure's max, mean and adaptive forms, as in PySODMetrics."""

_EPS = np.spacing(1)
_WINDOW, _SIGMA = 7, 5
# A false alarm at this distance from the object counts half again, and a far one double.
_HALF_DISTANCE = 5
# Wherever a window on the object reaches, the object's nearest pixel is at one of these (y, x).
# Among those of one distance, the order is that of SciPy's distance transform.
_REACH = 4
_OFFSETS = np.array(
    sorted(product(range(-_REACH, _REACH + 1), repeat=2), key=lambda o: (np.dot(o, o), o[1], o[0]))
)


def s_measure(
    prediction: np.ndarray, truth: np.ndarray, counts: np.ndarray, values: np.ndarray
) -> float:
    """Of a uint8 (H, W) map and a bool (H, W) mask, with their (2, 256) counts.

    `values` is (256,): what the map's levels stand for.
    """
    correctness = np.stack([1 - values, values])
    if not counts.any(1).all():
        return float((counts * correctness).sum() / truth.size)
    objects = 0.0
    for row, scores in zip(counts, correctness, strict=True):
        mean = row @ scores / row.sum()
        deviation = np.sqrt(row @ (scores - mean) ** 2 / max(row.sum() - 1, 1))
        objects += row.sum() * 2 * mean / (mean**2 + 1 + deviation + _EPS)
    moments = cv2.moments(truth.view(np.uint8), binaryImage=True)
    y, x = (round(moments[key] / moments["m00"]) + 1 for key in ("m01", "m10"))
    regions = sum(
        truth[box].size * _similarity(count_levels(prediction[box], truth[box]), values)
        for box in product((slice(y), slice(y, None)), (slice(x), slice(x, None)))
        if truth[box].size
    )
    return max(0.0, float(objects + regions) / 2 / truth.size)


def _similarity(counts: np.ndarray, values: np.ndarray) -> float:
    """The SSIM of a region, from its (2, 256) counts."""
    total, present = counts.sum(), values[counts.any(0)]
    # A flat region must come out exactly flat, which rounding would undo.
    x = present[0] if len(present) == 1 else counts.sum(0) @ values / total
    y = counts[1].sum() / total
    from_x, from_y = values - x, np.array([-y, 1 - y])
    spread = (counts.sum(0) @ from_x**2 + counts.sum(1) @ from_y**2) / (total - 1 + _EPS)
    agreement = 4 * x * y * (from_y @ counts @ from_x) / (total - 1 + _EPS)
    norm = (x**2 + y**2) * spread
    return agreement / (norm + _EPS) if agreement else float(norm == 0)


def e_curve(counts: np.ndarray) -> np.ndarray:
    """The (256,) E-measure at each threshold, from a map's (2, 256) counts."""
    total, above = float(counts.sum()), at_or_above(counts)
    # By prediction, truth and threshold.
    pixels = np.stack([counts.sum(1, keepdims=True) - above, above])
    if counts.any(1).all():
        found = np.arange(2).reshape(2, 1, 1) - above.sum(0) / total
        true = np.arange(2).reshape(1, 2, 1) - counts[1].sum() / total
        alignment = (2 * found * true / (found**2 + true**2 + _EPS) + 1) ** 2 / 4
    else:
        alignment = np.eye(2)[..., None]
    return (pixels * alignment).sum(axis=(0, 1)) / max(total - 1, 1)


def weighted_f(prediction: np.ndarray, truth: np.ndarray, values: np.ndarray) -> float:
    """Of a uint8 (H, W) map, whose levels stand for the (256,) `values`, and a bool (H, W) mask."""
    if not truth.any():
        return 0.0
    found = cv2.LUT(prediction, values.astype(np.float32))
    # Pixels that neither the map nor the mask has count for nothing.
    box = box_around(truth | (found > 0), margin=_REACH)
    found, truth = found[box], truth[box]
    importance = 2 - np.exp2(distances_to(truth) / np.float32(-_HALF_DISTANCE))
    false_alarms = (found * importance)[~truth].sum(dtype=float)
    box = box_around(truth, margin=_REACH)
    missed = _forgiven_misses(1 - found[box], truth[box])
    hits, recall = len(missed) - missed.sum(dtype=float), 1 - missed.mean(dtype=float)
    precision = hits / (hits + false_alarms + _EPS)
    return float(2 * recall * precision / (recall + precision + _EPS))


def _forgiven_misses(misses: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Of the object's pixels, as (N,): each one's miss, or its neighbours' mean if that is less."""
    window = np.ones((_WINDOW, _WINDOW), np.uint8)
    beside = np.pad(cv2.dilate(truth.view(np.uint8), window).view(bool) & ~truth, _REACH)
    padded, extended = np.pad(truth, _REACH).ravel(), np.pad(misses, _REACH)
    places, steps = np.flatnonzero(beside), _OFFSETS @ (beside.shape[1], 1)
    nearest = places + steps[padded[places[:, None] + steps].argmax(1)]
    extended.ravel()[places] = extended.ravel()[nearest]
    means = cv2.GaussianBlur(extended, (_WINDOW, _WINDOW), _SIGMA)[_REACH:-_REACH, _REACH:-_REACH]
    return np.minimum(misses, means)[truth]
