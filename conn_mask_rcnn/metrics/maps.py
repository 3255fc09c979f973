"""The scores of saliency maps, for one image and for a dataset."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.metrics.boundary import boundary_f
from conn_mask_rcnn.metrics.levels import (
    HALF,
    at_or_above,
    count_levels,
    stretched_counts,
    stretched_values,
)
from conn_mask_rcnn.metrics.structure import e_curve, s_measure, weighted_f

PROTOCOL = """\
Maps are resized bilinearly to the ground truth, whose foreground is above 128. F has beta^2 = 0.3.
precision, recall, f: means over the images, of the map as it is, at 0.5.
mae and the other forms of F and E stretch each map to 0..1 first, unless it is constant.
max_f: the best F of the mean precision and mean recall, over 256 thresholds.
max_f_per_image, mean_f: the best and the mean of the images' mean F over these, as in PySODMetrics.
adaptive_f: the images' mean F, each at a threshold of twice its map's mean.
An image with empty ground truth counts 0 in precision, recall and every F."""

LOWER_IS_BETTER = frozenset({"mae"})
BETA_SQUARED = 0.3

# The scores of which a dataset has the plain mean of its images' values.
_AVERAGED = (
    "adaptive_f",
    "precision",
    "recall",
    "f",
    "mae",
    "s_measure",
    "weighted_f",
    "boundary_f",
    "adaptive_e",
)


@dataclass(frozen=True, eq=False)
class MapScore:
    """One image's scores.

    `counts` is (2, 256): its background and foreground pixels at each level of the stretched map.
    """

    mae: float
    precision: float
    recall: float
    f: float
    adaptive_f: float
    adaptive_e: float
    s_measure: float
    weighted_f: float
    boundary_f: float | None
    counts: np.ndarray

    def terms(self) -> dict[str, np.ndarray]:
        """What `dataset_scores` needs the means of: single values, and (256,) curves."""
        precision, recall = _precision_and_recall(self.counts)
        values = {key: getattr(self, key) for key in _AVERAGED}
        return {key: value for key, value in values.items() if value is not None} | {
            "precision_curve": precision,
            "recall_curve": recall,
            "f_curve": _f_measure(precision, recall),
            "e_curve": e_curve(self.counts),
        }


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


def score_map(prediction: np.ndarray, truth: np.ndarray, *, boundary: bool = False) -> MapScore:
    """Score one saliency map, at the size of its ground truth.

    Args:
        prediction: a uint8 (h, w) map.
        truth: a bool (H, W) mask.
        boundary: whether to give `boundary_f` too.
    """
    prediction = resize_to_truth(prediction, truth)
    counts = count_levels(prediction, truth)
    values = stretched_values(counts)
    errors = counts[0] @ values + counts[1] @ (1 - values)
    precision, recall = _precision_and_recall(counts)
    f = _f_measure(precision, recall)
    mean_value = counts.sum(axis=0) @ values / counts.sum()
    adaptive = np.searchsorted(values, min(2 * mean_value, 1))
    return MapScore(
        mae=float(errors / counts.sum()),
        precision=float(precision[HALF]),
        recall=float(recall[HALF]),
        f=float(f[HALF]),
        adaptive_f=float(f[adaptive]),
        adaptive_e=float(e_curve(counts)[adaptive]),
        s_measure=s_measure(prediction, truth, counts, values),
        weighted_f=weighted_f(prediction, truth, values),
        boundary_f=boundary_f(prediction >= HALF, truth) if boundary else None,
        counts=stretched_counts(counts, values).astype(np.uint32),
    )


def summarize_maps(scores: Iterable[MapScore]) -> MapSummary:
    """A dataset's scores from what `score_map` gave for its images. It holds one at a time."""
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(()))
    images = empty_truths = 0
    for score in scores:
        for key, term in score.terms().items():
            sums[key] = sums[key] + term
        images += 1
        if not score.counts[1].any():
            empty_truths += 1
    if not images:
        raise UserError("there are no maps to score")
    means = {key: total / images for key, total in sums.items()}
    precision, recall = means["precision_curve"], means["recall_curve"]
    return MapSummary(
        scores={key: float(value) for key, value in dataset_scores(means).items()},
        precision_curve=precision,
        recall_curve=recall,
        f_curve=_f_measure(precision, recall),
        images=images,
        empty_truths=empty_truths,
    )


def dataset_scores(means: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The (...) scores, from the (...) and (..., 256) means of the images' `MapScore.terms`."""
    return {
        "max_f": _f_measure(means["precision_curve"], means["recall_curve"]).max(axis=-1),
        "max_f_per_image": means["f_curve"].max(axis=-1),
        "mean_f": means["f_curve"].mean(axis=-1),
        **{key: means[key] for key in _AVERAGED if key in means},
        "max_e": means["e_curve"].max(axis=-1),
        "e_measure": means["e_curve"].mean(axis=-1),
    }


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


def _precision_and_recall(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    false_alarms, hits = at_or_above(counts)
    return hits / np.maximum(hits + false_alarms, 1), hits / max(hits[0], 1)


def _f_measure(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    weighted_sum = np.maximum(BETA_SQUARED * precision + recall, np.finfo(np.float32).tiny)
    return (1 + BETA_SQUARED) * precision * recall / weighted_sum
