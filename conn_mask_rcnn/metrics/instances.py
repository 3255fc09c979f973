"""The scores of instance masks: mAP^r (Hariharan et al. 2014), COCO's AP and Boundary AP."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from conn_mask_rcnn.datasets.coco import Record, id_order
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.rle import Rle
from conn_mask_rcnn.metrics.boundary import boundary_band
from conn_mask_rcnn.metrics.matches import IOUS, Matches

PROTOCOL = """\
map_r_50, map_r_70: detections pooled over the dataset and ranked by score, mask IoU strictly
above 0.5 or 0.7, all-point area under the precision envelope, mean over the categories.
ap, ap50, ap70, ap75: COCO mask AP, as in pycocotools (IoU at or above the threshold, 101 recall
points, 100 detections an image), where ap is the mean over IoU 0.50:0.05:0.95.
boundary_ap: ap by the lesser of mask IoU and Boundary IoU, whose band is 2% of the diagonal."""

RANKED_PREFIX = "ranked_"
RANKED_PROTOCOL = """\
Scores that start with ranked_ are of all the model's ranked detections, as in other papers.
The others are of the instances that `connnet predict` keeps."""

_REGION_IOUS = {"map_r_50": 0.5, "map_r_70": 0.7}
_COCO_IOUS = {"ap50": 0.5, "ap70": 0.7, "ap75": 0.75}


def score_instances(detections: list[dict[str, Any]], truths: list[Record]) -> dict[str, float]:
    """A dataset's scores, as fractions. Without detections or without objects, all are 0.

    Args:
        detections: COCO results, each with "image_id", "category_id", "score" and a compressed
            RLE as "segmentation".
        truths: dataset records, whose category ids mean the same.
    """
    return InstanceMatches(detections, sorted(truths, key=id_order)).scores(np.ones(len(truths)))


class InstanceMatches:
    """All three matchings, kept to score any set of images. `truths` are in `id_order`.

    Attributes:
        masks: COCO's matches under "all" and, if `by_size`, under each of its three sizes.
    """

    def __init__(
        self, detections: list[dict[str, Any]], truths: list[Record], *, by_size: bool = False
    ) -> None:
        found, labels, categories = _by_position(detections, truths)
        with redirect_stdout(io.StringIO()):
            indexes = _index(labels, truths), _index(found, truths)
            self.masks = _match_as_coco(COCOeval(*indexes, "segm"), categories, by_size=by_size)
            self._boundaries = _match_as_coco(_BoundaryEval(*indexes, "segm"), categories)["all"]
            regions = COCOeval(*indexes, "segm")
            # mAP^r needs an IoU above its threshold, and has no limit on an image's detections.
            regions.params.iouThrs = np.nextafter(list(_REGION_IOUS.values()), 1)
            regions.params.maxDets = [len(found)]
            self._regions = _match_as_coco(regions, categories)["all"]

    def scores(self, weights: np.ndarray) -> dict[str, float]:
        """Each image counts as often as its (N,) weight."""
        by_iou = self.masks["all"].average_precisions(weights)
        return {
            **{key: self._regions.all_point_area(weights, n) for n, key in enumerate(_REGION_IOUS)},
            "ap": by_iou.mean().item(),
            **{key: by_iou[np.isclose(IOUS, iou)].item() for key, iou in _COCO_IOUS.items()},
            "boundary_ap": self._boundaries.average_precisions(weights).mean().item(),
        }


class _BoundaryEval(COCOeval):
    """The matching of Boundary AP (Cheng et al. 2021). A crowd is still matched by its mask."""

    def computeIoU(self, image: int, category: int) -> np.ndarray:
        """(D, G): the IoU of an image's detections, best first, with its labels."""
        labels = self.cocoGt.loadAnns(self.cocoGt.getAnnIds(image, category))
        found = self.cocoDt.loadAnns(self.cocoDt.getAnnIds(image, category))
        found.sort(key=lambda detection: -detection["score"])
        ious = super().computeIoU(image, category)
        if not (found and labels):
            return ious
        # A pair under the lowest threshold never matches, so most detections need no band.
        for row, column in np.argwhere(ious >= IOUS[0]):
            if not labels[column]["iscrowd"]:
                boundary_iou = coco_mask.iou([_band(found[row])], [_band(labels[column])], [0])
                ious[row, column] = min(ious[row, column], boundary_iou.item())
        return ious


def _band(annotation: dict[str, Any]) -> Rle:
    if "band" not in annotation:
        annotation["band"] = boundary_band(annotation["segmentation"])
    return annotation["band"]


def _match_as_coco(
    evaluation: COCOeval, categories: list[int], *, by_size: bool = False
) -> dict[str, Matches]:
    params = evaluation.params
    params.catIds = categories
    if not by_size:
        params.areaRng = params.areaRng[:1]
    evaluation.evaluate()
    results = [each for each in evaluation.evalImgs if each]
    return {
        size: Matches([each for each in results if each["aRng"] == areas], len(params.imgIds))
        for size, areas in zip(params.areaRngLbl, params.areaRng, strict=False)
    }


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
