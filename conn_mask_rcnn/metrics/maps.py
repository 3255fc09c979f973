"""Precision, recall, F and MAE of saliency maps.

Each of them depends only on how many foreground and background pixels have each of the 256 grey
levels, so one pass over the pixels serves them all, at every threshold.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from conn_mask_rcnn.errors import UserError

PROTOCOL = """\
Maps are resized bilinearly to the ground truth, whose foreground is above 128. F has beta^2 = 0.3.
max_f: the best F of the mean precision and mean recall, over 256 thresholds.
max_f_per_image: the best mean of the images' own F, as in PySODMetrics.
These two and mae stretch each map to 0..1 first, unless it is constant.
precision, recall, f: means over the images, of the unstretched map at 0.5.
An image with empty ground truth counts 0 in all but mae."""

LOWER_IS_BETTER = frozenset({"mae"})
BETA_SQUARED = 0.3
LEVELS = 256
HALF = LEVELS // 2  # The lowest level above 0.5.

_INTENSITIES = np.arange(LEVELS) / (LEVELS - 1)


@dataclass(frozen=True, eq=False)
class MapScore:
    """One image's scores.

    `counts` is (2, 256): its background and foreground pixels at each level of the stretched map.
    """

    mae: float
    precision: float
    recall: float
    f: float
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class MapSummary:
    """A dataset's scores, as fractions.

    Entry t of a curve (256,) takes levels of t and above as foreground. `f_curve` is the F of the
    other two, so its maximum is `max_f`.
    """

    scores: dict[str, float]
    precision_curve: np.ndarray
    recall_curve: np.ndarray
    f_curve: np.ndarray
    images: int
    empty_truths: int


def score_map(prediction: np.ndarray, truth: np.ndarray) -> MapScore:
    """Score a uint8 (h, w) map against a bool (H, W) mask, at the mask's size."""
    counts = count_levels(resize_to_truth(prediction, truth), truth)
    stretched = stretch(counts)
    errors = counts[0] @ stretched + counts[1] @ (1 - stretched)
    precision, recall = (curve[HALF] for curve in _precision_and_recall(counts))
    return MapScore(
        mae=float(errors / counts.sum()),
        precision=float(precision),
        recall=float(recall),
        f=float(f_measure(precision, recall)),
        counts=restretch(counts, stretched).astype(np.uint32),
    )


def curves_of(score: MapScore) -> np.ndarray:
    """(3, 256): the image's precision, recall and F at each threshold."""
    precision, recall = _precision_and_recall(score.counts)
    return np.array([precision, recall, f_measure(precision, recall)])


def summarize_maps(scores: Iterable[MapScore]) -> MapSummary:
    """Average over images, holding one at a time."""
    curves, values = np.zeros((3, LEVELS)), np.zeros(4)
    images = empty_truths = 0
    for score in scores:
        curves += curves_of(score)
        values += (score.precision, score.recall, score.f, score.mae)
        images += 1
        empty_truths += int(not score.counts[1].any())
    if not images:
        raise UserError("there are no maps to score")
    precision, recall, f_per_image = curves / images
    f_curve = f_measure(precision, recall)
    means = zip(("precision", "recall", "f", "mae"), (values / images).tolist(), strict=True)
    best = {"max_f": float(f_curve.max()), "max_f_per_image": float(f_per_image.max())}
    return MapSummary(best | dict(means), precision, recall, f_curve, images, empty_truths)


def resize_to_truth(prediction: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Bring a uint8 (h, w) map to the size of a bool (H, W) mask."""
    if (prediction.dtype, prediction.ndim, truth.dtype, truth.ndim) != (np.uint8, 2, bool, 2):
        raise UserError(
            "expected a uint8 (h, w) map and a bool (H, W) ground truth, got "
            f"{prediction.dtype} {prediction.shape} and {truth.dtype} {truth.shape}"
        )
    if prediction.shape == truth.shape:
        return prediction
    return cv2.resize(prediction, truth.shape[::-1], interpolation=cv2.INTER_LINEAR)


def count_levels(prediction: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(2, 256): the background and the foreground pixels at each level."""
    planes = [truth.view(np.uint8), prediction]
    return cv2.calcHist(planes, [0, 1], None, [2, LEVELS], [0, 2, 0, LEVELS]).astype(np.float64)


def stretch(counts: np.ndarray) -> np.ndarray:
    """What each level becomes when the map's darkest goes to 0 and its brightest to 1."""
    present = _INTENSITIES[counts.any(axis=0)]
    low, high = present[0], present[-1]
    return _INTENSITIES if low == high else ((_INTENSITIES - low) / (high - low)).clip(0, 1)


def restretch(counts: np.ndarray, stretched: np.ndarray) -> np.ndarray:
    """The (2, 256) counts of the stretched map. It is truncated, as in the published tools."""
    levels = (stretched * (LEVELS - 1)).astype(np.intp)
    return np.array([np.bincount(levels, row, LEVELS) for row in counts])


def at_or_above(counts: np.ndarray) -> np.ndarray:
    """(2, 256) counts at each level, to those from each level up."""
    return counts[:, ::-1].cumsum(axis=1, dtype=np.float64)[:, ::-1]


def _precision_and_recall(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    false_alarms, hits = at_or_above(counts)
    return hits / np.maximum(hits + false_alarms, 1), hits / max(hits[0], 1)


def f_measure(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    weighted_sum = np.maximum(BETA_SQUARED * precision + recall, np.finfo(np.float32).tiny)
    return (1 + BETA_SQUARED) * precision * recall / weighted_sum
