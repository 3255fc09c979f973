"""Region average precision (mAP^r, Hariharan et al. 2014), with COCO's AP beside it."""

import io
from collections import defaultdict
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from conn_mask_rcnn.datasets.coco import Record, id_order
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.metrics.matches import IOUS, Matches

PROTOCOL = """\
map_r_50, map_r_70: detections pooled over the dataset and ranked by score, mask IoU strictly
above 0.5 or 0.7, all-point area under the precision envelope, mean over the categories.
ap, ap50, ap70: COCO mask AP, as in pycocotools (IoU at or above the threshold, 101 recall points,
100 detections an image), where ap is the mean over IoU 0.50:0.05:0.95."""

_REGION_IOUS = {"map_r_50": 0.5, "map_r_70": 0.7}
_COCO_IOUS = {"ap50": 0.5, "ap70": 0.7}


def score_instances(detections: list[dict[str, Any]], truths: list[Record]) -> dict[str, float]:
    """Score COCO results against dataset records whose category ids mean the same, as fractions.

    Without detections, or without ground truth, every score is 0.
    """
    truths = sorted(truths, key=id_order)
    matches = match_instances(detections, truths)["all"]
    return score_matches(RegionMatches(detections, truths), matches, np.ones(len(truths)))


def score_matches(
    regions: "RegionMatches", matches: Matches, weights: np.ndarray
) -> dict[str, float]:
    """`score_instances` after its matching, where each image counts as often as its (N,) weight."""
    precisions = matches.precisions(weights)
    by_iou = np.zeros(len(IOUS)) if precisions is None else precisions.mean(axis=1)
    at_one_iou = {key: by_iou[np.isclose(IOUS, iou)].item() for key, iou in _COCO_IOUS.items()}
    return regions.scores(weights) | {"ap": by_iou.mean().item()} | at_one_iou


def match_instances(
    detections: list[dict[str, Any]], truths: list[Record], *, by_size: bool = False
) -> dict[str, Matches]:
    """COCO's matching, under "all" and perhaps its three sizes. `truths` are in `id_order`."""
    found, labels, categories = _by_position(detections, truths)
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_index(labels, truths), _index(found, truths), "segm")
        params = evaluation.params
        params.catIds, params.maxDets = categories, [100]
        params.areaRng = params.areaRng[: None if by_size else 1]
        evaluation.evaluate()
    return {
        size: Matches([e for e in evaluation.evalImgs if e and e["aRng"] == areas], len(truths))
        for size, areas in zip(params.areaRngLbl, params.areaRng, strict=False)
    }


class _Ranking(NamedTuple):
    """One category's detections at one IoU, best first. Those on a crowd are left out."""

    images: np.ndarray  # (D,) positions
    hits: np.ndarray  # (D,) bool: whether it finds a new object
    objects: np.ndarray  # (N,) in each image


class RegionMatches:
    """The matching of mAP^r, kept to score any set of images. `truths` are in `id_order`."""

    def __init__(self, detections: list[dict[str, Any]], truths: list[Record]) -> None:
        found, labels, categories = _by_position(detections, truths)
        self._rankings = [_rank(found, labels, each, len(truths)) for each in categories]

    def scores(self, weights: np.ndarray) -> dict[str, float]:
        """Each image counts as often as its (N,) weight."""
        areas = [
            [_all_point_area(ranking, weights) for ranking in rankings]
            for rankings in self._rankings
            if rankings[0].objects @ weights
        ]
        means = np.mean(areas or [[0.0] * len(_REGION_IOUS)], axis=0)
        return dict(zip(_REGION_IOUS, means.tolist(), strict=True))


def _by_position(
    detections: list[dict[str, Any]], truths: list[Record]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]], list[int]]:
    """The detections and the labels with their images' positions as ids, and the true classes."""
    positions = {record["image_id"]: position for position, record in enumerate(truths)}
    if len(positions) < len(truths):
        raise UserError("two images of the ground truth have the same id")
    if strays := {detection["image_id"] for detection in detections} - positions.keys():
        raise UserError(f"a detection is for image {strays.pop()!r}, which has no ground truth")
    found = [d | {"image_id": positions[d["image_id"]], "iscrowd": 0} for d in detections]
    labels = [
        {"iscrowd": 0} | label | {"image_id": position}
        for position, record in enumerate(truths)
        for label in record["annotations"]
    ]
    return found, labels, sorted({label["category_id"] for label in labels if not label["iscrowd"]})


def _rank(
    found: list[dict[str, Any]], labels: list[dict[str, Any]], category: int, image_count: int
) -> list[_Ranking]:
    """One category's, at each of _REGION_IOUS."""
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
        taken.update(map(id, free[:1]))
        hits.append(bool(free))
        counted.append(bool(free) or not any(label["iscrowd"] for label in close))
    return np.array(hits, bool), np.array(counted, bool)


def _all_point_area(ranking: _Ranking, weights: np.ndarray) -> float:
    counts = weights[ranking.images]
    hits = ranking.hits * counts
    precision = hits.cumsum() / np.maximum(counts.cumsum(), 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope @ hits / (ranking.objects @ weights))


def _index(annotations: list[dict[str, Any]], truths: list[Record]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "categories": [],
        "images": [
            {"id": position, "height": record["height"], "width": record["width"]}
            for position, record in enumerate(truths)
        ],
        "annotations": [
            annotation | {"id": number, "area": coco_mask.area(annotation["segmentation"])}
            for number, annotation in enumerate(annotations, start=1)
        ],
    }
    coco.createIndex()
    return coco
