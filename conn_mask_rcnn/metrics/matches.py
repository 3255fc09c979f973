"""COCO's matches between detections and objects, kept to give the AP of any set of images."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

RECALLS = np.linspace(0, 1, 101)
IOUS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class _Category:
    images: np.ndarray  # (D,) the position of each detection's image, best detection first
    hits: np.ndarray  # (T, D) bool, at each IoU threshold
    counted: np.ndarray  # (T, D) bool: False on a crowd, or outside the range of sizes
    objects: np.ndarray  # (N,) in each image


class Matches:
    def __init__(self, evaluations: list[dict[str, Any]], image_count: int) -> None:
        """`evaluations` are those of `COCOeval.evalImgs` for one range of sizes."""
        by_category = defaultdict(list)
        for each in evaluations:
            by_category[each["category_id"]].append(each)
        self._categories = [_pooled(group, image_count) for group in by_category.values()]

    def precisions(self, weights: np.ndarray) -> np.ndarray | None:
        """(10, 101) by IOUS and RECALLS, where each image counts as often as its (N,) weight.

        None if those images hold no object.
        """
        curves = []
        for recalls, envelope in self._curves(weights):
            places = np.array([np.searchsorted(recall, RECALLS) for recall in recalls])
            curves.append(np.take_along_axis(np.pad(envelope, ((0, 0), (0, 1))), places, axis=1))
        return np.mean(curves, axis=0) if curves else None

    def average_precisions(self, weights: np.ndarray) -> np.ndarray:
        """The (10,) AP at each of IOUS, which is 0 if the weighted images hold no object."""
        precisions = self.precisions(weights)
        return np.zeros(len(IOUS)) if precisions is None else precisions.mean(axis=1)

    def all_point_area(self, weights: np.ndarray, row: int) -> float:
        """AP at one of the IoUs as the whole area under the envelope, and not at 101 recalls."""
        curves = self._curves(weights)
        areas = [envelope[row] @ np.diff(recalls[row], prepend=0) for recalls, envelope in curves]
        return float(np.mean(areas)) if areas else 0.0

    def _curves(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each category that has objects, the (T, D) recalls and the envelope of precision."""
        for category in self._categories:
            if objects := category.objects @ weights:
                counts = np.where(category.counted, weights[category.images], 0)
                hits, detections = np.where(category.hits, counts, 0).cumsum(1), counts.cumsum(1)
                precision = hits / np.maximum(detections, 1)
                yield hits / objects, np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]


def _pooled(evaluations: list[dict[str, Any]], image_count: int) -> _Category:
    def joined(key: str) -> np.ndarray:
        return np.concatenate([each[key] for each in evaluations], axis=-1)

    order = np.argsort(-joined("dtScores"), kind="stable")
    images = [each["image_id"] for each in evaluations]
    owners = np.repeat(images, [len(each["dtScores"]) for each in evaluations])
    objects = np.bincount(images, [np.sum(e["gtIgnore"] == 0) for e in evaluations], image_count)
    return _Category(
        owners[order], joined("dtMatches")[:, order] > 0, joined("dtIgnore")[:, order] == 0, objects
    )
