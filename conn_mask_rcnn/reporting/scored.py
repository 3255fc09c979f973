"""One method's results on one dataset, image by image.

Both kinds have `scores` by key, and the images' `names` without their extensions.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from conn_mask_rcnn.datasets.coco import Record, id_order
from conn_mask_rcnn.datasets.names import without_extension
from conn_mask_rcnn.drawing.overlays import overlay
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.map_files import read_map
from conn_mask_rcnn.media.masks import read_binary_mask
from conn_mask_rcnn.media.rle import Rle, decode_mask
from conn_mask_rcnn.metrics import maps
from conn_mask_rcnn.metrics.folders import score_folder
from conn_mask_rcnn.metrics.instances import InstanceMatches
from conn_mask_rcnn.metrics.mistakes import count_mistakes
from conn_mask_rcnn.metrics.results import join_results
from conn_mask_rcnn.reporting.truths import Truths

# Pictures and mistakes are of the detections that score at least this, as the zoo's are.
SHOWN_SCORE = 0.3
_SIZES = "small", "medium", "large"
_OBJECT_COUNTS = {"ap_1": (1, 1), "ap_2": (2, 2), "ap_3_up": (3, np.inf)}
_NO_PHOTO = 40  # the grey that masks are drawn on instead


class ScoredMaps:
    def __init__(self, folder: Path, truths: Truths, label: str) -> None:
        assert truths.masks
        scoring = score_folder(folder, truths.masks, boundary=True)
        self.files = list(tqdm(scoring, label, unit=" maps", leave=False, disable=None))
        self.names = [file.name for file in self.files]
        self.summary = maps.summarize_maps(file.score for file in self.files)
        self.scores = self.summary.scores
        self._photos = truths.photos

    def resampled(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """(B,) scores by key, where each image counts as often as the (B, N) weights say."""
        shares = weights / weights.sum(1, keepdims=True)
        terms = [file.score.terms() for file in self.files]
        means = {key: shares @ np.array([each[key] for each in terms]) for key in terms[0]}
        return maps.dataset_scores(means)

    def pictures(self, index: int) -> dict[str, np.ndarray]:
        """An image's "Truth" and "Prediction", after its "Photo" if that is known."""
        file = self.files[index]
        truth = read_binary_mask(file.truth_path)
        levels = read_map(file.prediction_path, lambda: file.score.recall > 0)
        photo = self._photos.get(file.truth_path)
        shown = {
            "Truth": truth.astype(np.uint8) * 255,
            "Prediction": maps.resize_to_truth(levels, truth),
        }
        return {"Photo": read_image(photo)} | shown if photo else shown


class ScoredInstances:
    """`breakdown` has AP by the objects' size and by their number in the photo."""

    def __init__(self, results: Path, truths: Truths, *, class_agnostic: bool) -> None:
        assert truths.instances
        joined = join_results(results, truths.instances, class_agnostic=class_agnostic)
        self._records = records = sorted(joined.truths, key=id_order)
        self.names = [without_extension(record["file_name"]) for record in records]
        self._photos = truths.photos
        self._shown = defaultdict(list)
        for detection in sorted(joined.detections, key=lambda detection: -detection["score"]):
            if detection["score"] >= SHOWN_SCORE:
                self._shown[detection["image_id"]].append(detection["segmentation"])
        self.mistakes = [
            count_mistakes(self._shown[r["image_id"]], _true_masks(r), _true_masks(r, crowds=True))
            for r in records
        ]
        self._matches = InstanceMatches(joined.detections, records, by_size=True)
        masks, everything = self._matches.masks, np.ones(len(records))
        self.scores = self._matches.scores(everything)
        self.precisions = masks["all"].precisions(everything)
        counts = np.array([len(_true_masks(record)) for record in records])
        parts = {f"ap_{size}": masks[size].precisions(everything) for size in _SIZES}
        for key, (least, most) in _OBJECT_COUNTS.items():
            parts[key] = masks["all"].precisions((least <= counts) & (counts <= most))
        self.breakdown = {
            key: float(part.mean()) for key, part in parts.items() if part is not None
        }

    def resampled(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        samples = [self._matches.scores(each) for each in weights]
        return {key: np.array([sample[key] for sample in samples]) for key in self.scores}

    def pictures(self, index: int) -> dict[str, np.ndarray]:
        record = self._records[index]
        path, shape = self._photos.get(record["file_name"]), (record["height"], record["width"], 3)
        pictures = {"Photo": read_image(path)} if path else {}
        ground = pictures.get("Photo")
        if ground is None or ground.shape != shape:
            ground = np.full(shape, _NO_PHOTO, np.uint8)
        masks = {"Truth": _true_masks(record), "Prediction": self._shown[record["image_id"]]}
        for name, rles in masks.items():
            pictures[name] = overlay(ground, np.array([decode_mask(rle) for rle in rles]))
        return pictures


Scored = ScoredMaps | ScoredInstances


def _true_masks(record: Record, *, crowds: bool = False) -> list[Rle]:
    return [a["segmentation"] for a in record["annotations"] if a.get("iscrowd", 0) == crowds]
