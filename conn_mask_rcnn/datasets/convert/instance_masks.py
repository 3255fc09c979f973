"""Replacing a dataset's binary masks with a model's division of them into instances."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from conn_mask_rcnn.datasets.coco import Record, make_annotation, union_mask
from conn_mask_rcnn.datasets.convert.answers import (
    Corners,
    Detector,
    PhotoAnswers,
    Segmenter,
    label_each,
)
from conn_mask_rcnn.datasets.convert.division import divide_mask
from conn_mask_rcnn.datasets.storage import Split
from conn_mask_rcnn.media.rle import decode_mask, encode_mask


@dataclass
class MaskDivider:
    """
    Attributes:
        detector_name, segmenter_name: Say which models run, and how.
        store: A file that keeps each answer of the models, so that none is asked for twice.
        tally: Counts the photos by how they came out.
    """

    detect: Detector
    detector_name: str
    segment: Segmenter
    segmenter_name: str
    store: Path
    tally: Counter[str] = field(default_factory=Counter)

    def __call__(self, split: Split, title: str = "") -> Split:
        """The same pixels as instances. Those of a doubtful division are crowds."""
        labelled = label_each(split, title, self.store, self._label)
        records = [record | {"annotations": labels} for record, labels in labelled]
        models = f"{self.detector_name} and {self.segmenter_name}"
        return replace(split, kind="instances", records=records, labelled_by=models)

    def _label(self, record: Record, answers: PhotoAnswers) -> list[dict[str, Any]]:
        mask = union_mask(record)
        if not mask.any():
            return []

        def outline(boxes: Sequence[Corners]) -> Iterator[np.ndarray]:
            found = answers.masks(self.segment, self.segmenter_name, boxes)
            return (decode_mask(rle) for rle, _ in found)

        detections = answers.detections(self.detect, self.detector_name)
        owners, is_doubtful = divide_mask(mask, detections, outline)
        count = int(owners.max())
        if is_doubtful:
            self.tally["photos whose division is doubtful, and is kept as crowds"] += 1
        elif count > 1:
            self.tally["photos divided into several instances"] += 1
        instances = (owners == number for number in range(1, count + 1))
        return [make_annotation(encode_mask(m), 0, is_doubtful) for m in instances if m.any()]
