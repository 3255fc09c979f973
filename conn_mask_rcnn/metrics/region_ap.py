"""Region average precision (mAP^r, Hariharan et al. 2014)."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

_REGION_IOUS = {"map_r_50": 0.5, "map_r_70": 0.7}


class _Ranking(NamedTuple):
    """One category's detections at one IoU, best first. Those on a crowd are left out."""

    images: np.ndarray  # (D,) positions
    hits: np.ndarray  # (D,) bool: whether it finds a new object
    objects: np.ndarray  # (N,) in each image


class RegionMatches:
    """The matching of mAP^r, kept to score any set of images."""

    def __init__(
        self,
        found: list[dict[str, Any]],
        labels: list[dict[str, Any]],
        categories: list[int],
        image_count: int,
    ) -> None:
        """The "image_id" of each detection and label is its image's position."""
        self._rankings = [_rank(found, labels, each, image_count) for each in categories]

    def scores(self, weights: np.ndarray) -> dict[str, float]:
        """Each image counts as often as its (N,) weight."""
        areas = [
            [_all_point_area(ranking, weights) for ranking in rankings]
            for rankings in self._rankings
            if rankings[0].objects @ weights
        ]
        means = np.mean(areas or [[0.0] * len(_REGION_IOUS)], axis=0)
        return dict(zip(_REGION_IOUS, means.tolist(), strict=True))


def _rank(
    found: list[dict[str, Any]], labels: list[dict[str, Any]], category: int, image_count: int
) -> list[_Ranking]:
    """One category's ranking at each of _REGION_IOUS."""
    labels_of = defaultdict(list)
    for label in labels:
        if label["category_id"] == category:
            labels_of[label["image_id"]].append(label)
    objects = np.array([sum(not e["iscrowd"] for e in labels_of[i]) for i in range(image_count)])
    # Equal scores rank in the order of the images' ids, however the detections were gathered.
    ranked = sorted(
        (detection for detection in found if detection["category_id"] == category),
        key=lambda detection: (-detection["score"], detection["image_id"]),
    )
    overlaps = [_overlaps(detection, labels_of[detection["image_id"]]) for detection in ranked]
    images = np.array([detection["image_id"] for detection in ranked], np.intp)
    matches = (_match(overlaps, threshold) for threshold in _REGION_IOUS.values())
    return [_Ranking(images[counted], hits[counted], objects) for hits, counted in matches]


def _overlaps(
    detection: dict[str, Any], labels: list[dict[str, Any]]
) -> list[tuple[float, dict[str, Any]]]:
    """The labels with their IoU, best first. For a crowd it is the detection's share inside."""
    ious = coco_mask.iou(
        [detection["segmentation"]],
        [label["segmentation"] for label in labels],
        [label["iscrowd"] for label in labels],
    )
    return sorted(zip(np.ravel(ious), labels, strict=True), key=lambda pair: -pair[0])


def _match(
    overlaps: list[list[tuple[float, dict[str, Any]]]], threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each ranked detection finds a new object, and whether it counts: not on a crowd."""
    taken: set[int] = set()
    hits, counted = [], []
    for candidates in overlaps:
        close = [label for iou, label in candidates if iou > threshold]
        free = [label for label in close if not label["iscrowd"] and id(label) not in taken]
        if free:
            taken.add(id(free[0]))
        hits.append(bool(free))
        counted.append(bool(free) or not any(label["iscrowd"] for label in close))
    return np.array(hits, bool), np.array(counted, bool)


def _all_point_area(ranking: _Ranking, weights: np.ndarray) -> float:
    counts = weights[ranking.images]
    hits = np.where(ranking.hits, counts, 0)
    precision = hits.cumsum() / np.maximum(counts.cumsum(), 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope @ hits / (ranking.objects @ weights))
