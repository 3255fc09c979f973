"""Replacing a dataset's boxes with a model's masks of what is in them."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from conn_mask_rcnn.datasets.coco import Record, make_annotation, union_mask
from conn_mask_rcnn.datasets.convert.answers import PhotoAnswers, Segmenter, label_each
from conn_mask_rcnn.datasets.storage import Split
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.rle import Rle, decode_mask, encode_mask

Label = dict[str, Any]

# A mask may reach beyond its box by this share of the box's sides.
_BOX_SLACK = 0.03


@dataclass(frozen=True)
class Filters:
    """
    Attributes:
        min_area: Objects that cover a smaller share of their photo become background.
        min_relative_area: So do those below this share of the photo's largest object.
        min_confidence: A mask that the model is less sure of becomes a crowd. It then teaches
            neither that it is one object nor that it is background.
        skipped_classes: Objects of these classes become background.
    """

    min_area: float = 0.0
    min_relative_area: float = 0.0
    min_confidence: float = 0.5
    skipped_classes: Collection[str] = ()

    def __post_init__(self) -> None:
        for name in ("min_area", "min_relative_area", "min_confidence"):
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise UserError(f"--{name.replace('_', '-')} is {value}: it goes from 0 to 1")


@dataclass
class BoxMasker:
    """
    Attributes:
        name: Says which model `segment` runs, and how.
        store: A file that keeps each answer of the model, so that none is asked for twice.
        tally: Counts what was made, changed and left out.
    """

    segment: Segmenter
    name: str
    store: Path
    filters: Filters = field(default_factory=Filters)
    tally: Counter[str] = field(default_factory=Counter)

    def __call__(self, split: Split, title: str = "") -> Split:
        """The split without boxes, and without the photos in which the filters left nothing."""
        names = list(split.categories.values())
        if unknown := sorted(set(self.filters.skipped_classes).difference(names)):
            raise UserError(f"there is no class {unknown[0]!r} to skip, only {', '.join(names)}")
        records = []
        label = partial(self._label, names)
        for record, labels in label_each(split, title, self.store, label):
            if labels or not record["annotations"]:
                records.append(record | {"annotations": labels})
            else:
                self.tally["photos left out, as none of their objects is left"] += 1
        if not records:
            raise UserError(f"the filters leave no photo in the split {title}")
        if {label["iscrowd"] for record in records for label in record["annotations"]} == {1}:
            raise UserError(f"every mask of the split {title} is doubted: lower --min-confidence")
        has_boxes = any(a.get("is_box") for r in split.records for a in r["annotations"])
        return replace(split, records=records, labelled_by=self.name if has_boxes else "")

    def _label(self, names: list[str], record: Record, answers: PhotoAnswers) -> list[Label]:
        filters = self.filters
        smallest = max(1, filters.min_area * record["height"] * record["width"])
        labels = self._keep(
            record["annotations"],
            lambda label: names[label["category_id"]] not in filters.skipped_classes,
            "objects left out for their class",
        )
        # What is too small as a box is not worth the model's time.
        too_small = "objects left out for their size"
        labels = self._keep(labels, lambda label: _area(label) >= smallest, too_small)
        given = [label for label in labels if not label.get("is_box")]
        if boxes := [label for label in labels if label.get("is_box")]:
            corners = [(x, y, x + w, y + h) for x, y, w, h in (box["bbox"] for box in boxes)]
            found = answers.masks(self.segment, self.name, corners)
            labels = given + self._divide(boxes, found, union_mask(record | {"annotations": given}))
        smallest = max(smallest, filters.min_relative_area * max(map(_area, labels), default=0))
        labels = self._keep(labels, lambda label: _area(label) >= smallest, too_small)
        self.tally.update(label["origin"] for label in labels if "origin" in label)
        return labels

    def _keep(self, labels: list[Label], test: Callable[[Label], bool], cause: str) -> list[Label]:
        kept = list(filter(test, labels))
        self.tally[cause] += len(labels) - len(kept)
        return kept

    def _divide(
        self, boxes: list[Label], found: list[tuple[Rle, float]], taken: np.ndarray
    ) -> list[Label]:
        """Give each pixel that is not `taken` to one mask: a sure one first, then the smaller."""
        doubts = [score < self.filters.min_confidence for _, score in found]
        labels = {}
        for index in np.lexsort(([coco_mask.area(rle) for rle, _ in found], doubts)):
            box, is_doubted = boxes[index], doubts[index]
            mask = _within(decode_mask(found[index][0]), box) & ~taken
            taken = taken | mask
            is_crowd = is_doubted or bool(box["iscrowd"])
            origin = "doubted masks kept as crowds" if is_doubted else f"masks made by {self.name}"
            labels[index] = make_annotation(encode_mask(mask), box["category_id"], is_crowd)
            labels[index]["origin"] = origin
        return [labels[index] for index in sorted(labels)]


def _within(mask: np.ndarray, box: Label) -> np.ndarray:
    """bool (H, W) without what lies clearly outside a box, which may be a turned one."""
    across, down = np.ceil(_BOX_SLACK * np.array(box["bbox"][2:])).astype(int)
    reach = np.ones((2 * down + 1, 2 * across + 1), np.uint8)
    return mask & cv2.dilate(decode_mask(box["segmentation"]).view(np.uint8), reach).view(bool)


def _area(label: Label) -> int:
    return int(coco_mask.area(label["segmentation"]))
