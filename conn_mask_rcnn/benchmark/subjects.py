"""Whether a model keeps a plain subject when the photo is small, soft, or filled by it."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np

from conn_mask_rcnn.benchmark.rows import NotMeasured, Row
from conn_mask_rcnn.benchmark.workload import Workload
from conn_mask_rcnn.checkpoints.zoo import SMALL_MODELS
from conn_mask_rcnn.datasets.coco import union_mask
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.drawing.sheets import fit_within
from conn_mask_rcnn.inference import Prediction, Predictor
from conn_mask_rcnn.media.images import read_image

# A uint8 (H, W, 3) photo and its subject's bool (H, W) mask.
_Example = tuple[np.ndarray, np.ndarray]


def _thumbnail(side: int, photo: np.ndarray, subject: np.ndarray) -> _Example:
    return fit_within(photo, side), fit_within(subject.view(np.uint8) * 255, side) > 127


def _close_crop(photo: np.ndarray, subject: np.ndarray) -> _Example:
    """The subject's box, less a twelfth on each side."""
    x, y, width, height = cv2.boundingRect(subject.view(np.uint8))
    window = np.s_[
        y + height // 12 : y + height - height // 12, x + width // 12 : x + width - width // 12
    ]
    return photo[window], subject[window]


VIEWS: dict[str, Callable[[np.ndarray, np.ndarray], _Example]] = {
    "at a long side of 96": partial(_thumbnail, 96),
    "at a long side of 48": partial(_thumbnail, 48),
    "cropped close": _close_crop,
}


def is_lost(found: Prediction, subject: np.ndarray) -> bool:
    """Whether the mask, or the instances together, miss over half of the subject."""
    kept = found.mask if found.masks is None else found.mask & found.masks.any(0)
    return bool(2 * np.count_nonzero(kept & subject) < np.count_nonzero(subject))


def lost_subjects(work: Workload) -> Iterator[Row]:
    if not work.objects_set:
        raise NotMeasured("give --objects-set")
    records = load_dataset(work.objects_set).records
    examples = [(read_image(record["file_name"]), union_mask(record)) for record in records]
    examples = [example for example in examples if example[1].any()]
    for model in SMALL_MODELS:
        predictor = Predictor(work.models[model], device=work.device)
        for name, view in VIEWS.items():
            views = (view(*example) for example in examples)
            lost = sum(is_lost(predictor(photo), subject) for photo, subject in views)
            note = f"of {len(examples)} photos of {work.objects_set}"
            yield Row(f"{model}, subjects lost {name}", lost, "photos", note=note)
