"""Writing one photo's results into an output folder."""

import errno
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Prediction
from conn_mask_rcnn.inference.batching import is_giant
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.media.encoding import write_picture
from conn_mask_rcnn.media.masks import split_components
from conn_mask_rcnn.media.rle import encode_mask
from conn_mask_rcnn.memory import return_freed_memory
from conn_mask_rcnn.ownership import digest_of
from conn_mask_rcnn.predict.ledger import INSTANCE_CUTOUTS, INSTANCES, Result
from conn_mask_rcnn.predict.output_folder import Task, content_of, picture_paths, split_kind
from conn_mask_rcnn.predict.pictures import (
    PHOTO_KINDS,
    Style,
    draw,
    full_size_masks,
    instance_cutouts,
    is_empty,
)

# Those that cost one photo. A full disk or a read-only folder would fail every other too.
_NAME_ERRORS = errno.ENAMETOOLONG, errno.EINVAL, errno.EISDIR, errno.EEXIST


class Saved(NamedTuple):
    """All that the folder's record and the summary need of a photo."""

    task: Task
    results: dict[str, Result] | None = None
    failure: str = ""
    is_empty: bool = False
    instances: int = 0
    has_more_frames: bool = False


@dataclass(frozen=True)
class Saver:
    """`wanted` has the kinds in their order: an overlay uses up the photo, so it is drawn last."""

    model: Model
    output: Path
    wanted: Mapping[str, Result]
    style: Style

    def __call__(self, task: Task, found: Prediction | UserError) -> Saved:
        if isinstance(found, UserError):
            return Saved(task, failure=str(found))
        try:
            results = {
                kind: self.wanted[kind]._replace(content=self._save(task, kind, found))
                for kind in task.kinds
            }
        except UserError as error:
            return Saved(task, failure=f"{task.source}: {error}")
        photo = found.subject.photo
        height, width = photo.pixels.shape[:2]
        digest = digest_of(task.source) if task.source.is_file() else ""
        task = task._replace(entry=task.entry._replace(digest=digest, height=height, width=width))
        count = len(found.subject.labels or ())
        return Saved(task, results, "", is_empty(found), count, photo.has_more_frames)

    def _save(self, task: Task, kind: str, found: Prediction) -> str:
        """Returns what the record keeps of it."""
        if kind == INSTANCES:
            about = {"has_classes": self.model.kind.has_classes}
            return json.dumps([about, self._coco_results(found)])
        (name, suffix), photo = split_kind(kind), found.subject.photo
        style, paths = self.style.for_format(suffix), picture_paths(self.output, task.entry, kind)
        if name == INSTANCE_CUTOUTS:
            pictures, count = instance_cutouts(found, style), len(found.subject.labels or ())
        else:
            is_last_use = kind == [each for each in task.kinds if each != INSTANCES][-1]
            pictures, count = iter([draw(name, found, style, in_place=is_last_use)]), 1
        try:
            for path in paths[:count]:
                write_picture(path, next(pictures), photo.profile if name in PHOTO_KINDS else None)
            for path in paths[count:]:  # of an earlier run that found more
                path.unlink(missing_ok=True)
        except OSError as error:
            if error.errno not in _NAME_ERRORS:
                raise
            raise UserError(f"cannot write {path}: {error.strerror}") from None
        del pictures
        if is_giant(photo.pixels.size // 3):
            return_freed_memory()  # that of the encoder
        return content_of(paths[:count])

    def _coco_results(self, found: Prediction) -> list[dict[str, Any]]:
        """Without an instance model, each connected part of the mask is one."""
        if found.masks is None or found.scores is None or found.classes is None:
            masks = split_components(found.mask, self.model.cfg.DATASETS.MIN_COMPONENT_AREA)
            scores, classes = [found.saliency[mask].mean() for mask in masks], [0] * len(masks)
        else:
            masks, scores, classes = list(found.masks), list(found.scores), found.classes.tolist()
        return [
            self.model.coco_category(position)
            | {
                "score": float(score),
                "bbox": cv2.boundingRect(mask.view(np.uint8)),
                "segmentation": encode_mask(mask),
            }
            for mask, score, position in zip(
                full_size_masks(masks, found.subject.photo), scores, classes, strict=True
            )
        ]
