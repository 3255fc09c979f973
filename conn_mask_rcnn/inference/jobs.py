"""Predicting for many files, and saving the results."""

import errno
import json
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from conn_mask_rcnn.config.kinds import max_instances
from conn_mask_rcnn.data.images import Photo
from conn_mask_rcnn.data.ledger import INSTANCES, PICTURE_KINDS, Entry, Ledger, Result
from conn_mask_rcnn.data.listing import naming
from conn_mask_rcnn.data.masks import split_components
from conn_mask_rcnn.data.parallel import thread_count
from conn_mask_rcnn.data.rle import encode_mask
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.output_folder import OutputFolder, Task
from conn_mask_rcnn.inference.outputs import write_png
from conn_mask_rcnn.inference.pictures import draw, full_size_masks
from conn_mask_rcnn.inference.prediction import Prediction
from conn_mask_rcnn.inference.predictor import Found, Predictor, is_giant
from conn_mask_rcnn.memory import return_freed_memory
from conn_mask_rcnn.ownership import digest_of

_PHOTO_KINDS = ("cutout", "overlay")  # those that show the photo's own pixels

_Saved = tuple[Entry, dict[str, Result]]


@dataclass
class Summary:
    skipped: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PredictionJob:
    """Writes `output/<kind>/<name>.png` for each picture kind, and the two JSON lists."""

    predictor: Predictor
    output: Path
    kinds: Sequence[str]
    background: tuple[int, int, int] | None = None
    overwrite: bool = False

    def run(self, photos: dict[Path, Path]) -> Summary:
        """Process those of the photos that `find_photos` found whose results are not there yet."""
        self.output.mkdir(parents=True, exist_ok=True)
        with Ledger.open(self.output) as ledger:
            folder = OutputFolder(self.output, ledger, overwrite=self.overwrite)
            self._protect_inputs(photos)
            tasks = folder.plan(photos, self._wanted)
            summary = Summary(skipped=len(photos) - len(tasks))
            stale = "photos that have changed, so that their earlier results no longer hold"
            summary.notes += naming(stale, folder.changed_photos)
            try:
                self._process(tasks, folder, summary)
            finally:
                folder.write_lists()
            if mixed := folder.mixed_kinds(self._wanted):
                summary.notes.append(
                    f"in {', '.join(mixed)}, other photos have the results of another model or "
                    "threshold. `connnet evaluate` does not score such a mixture"
                )
        return summary

    @cached_property
    def _wanted(self) -> dict[str, Result]:
        """For each kind, the model that makes it and all else that decides its content."""
        predictor, wanted = self.predictor, {}
        for kind in (
            *PICTURE_KINDS,
            INSTANCES,
        ):  # an overlay uses up the photo, so it is drawn last
            model = predictor.model.label
            if kind != "map":
                model += f", mask threshold {predictor.mask_threshold}"
            if kind in ("overlay", INSTANCES) and predictor.model.kind.finds_instances:
                model += f", score threshold {predictor.score_threshold}"
            background = self.background if kind == "cutout" else None
            recipe = f"{model} {predictor.eager} {background} {version('conn_mask_rcnn')}"
            wanted[kind] = Result(model, recipe, "")
        return {kind: result for kind, result in wanted.items() if kind in self.kinds}

    def _protect_inputs(self, photos: dict[Path, Path]) -> None:
        """Even an earlier result is not replaced while it is an input."""
        folders = tuple(os.path.realpath(self.output / kind) + os.sep for kind in self.kinds)
        for photo in photos:
            if os.path.realpath(photo).startswith(folders):
                raise UserError(
                    f"{photo} is an input, and lies where the results would go: change --output"
                )

    def _process(self, tasks: list[Task], folder: OutputFolder, summary: Summary) -> None:
        """One batch is written while the model works on the next."""
        waiting, slots = iter(tasks), max_instances(self.predictor.model.cfg)
        writing: list[tuple[Task, Future[_Saved]]] = []
        paged: list[Path] = []
        crowded: list[Path] = []

        def finish_writing() -> None:
            saved = []
            for task, future in writing:
                try:
                    saved.append(future.result())
                except UserError as error:
                    summary.failures.append(str(error))
                    folder.release(task)
            writing.clear()
            folder.record(saved)

        def save(task: Task, outcome: Found | UserError) -> _Saved:
            if isinstance(outcome, UserError):
                raise outcome
            photo, found = outcome
            paged.extend([task.source] * photo.has_more_frames)
            is_full = found.scores is not None and len(found.scores) >= slots
            crowded.extend([task.source] * is_full)
            return self._save(task, folder, photo, found)

        with (
            ThreadPoolExecutor(thread_count()) as pool,
            tqdm(total=len(tasks), unit="photo", disable=None) as progress,
        ):
            for batch in self.predictor.working_batches(task.source for task in tasks):
                finish_writing()
                for index, task in zip(range(len(batch)), waiting, strict=False):
                    writing.append((task, pool.submit(save, task, batch[index])))
                progress.update(len(batch))
                if not isinstance(batch[0], UserError) and is_giant(batch[0][0].pixels.size // 3):
                    batch.clear()  # it must be gone before the next is decoded
                    finish_writing()
                    return_freed_memory()
            finish_writing()
        summary.notes += naming("only the first page or frame was read of", sorted(paged))
        limit = f"more objects than the model's limit of {slots} may be in"
        summary.notes += naming(limit, sorted(crowded))

    def _save(self, task: Task, folder: OutputFolder, photo: Photo, found: Prediction) -> _Saved:
        results = {}
        for kind in task.kinds:
            if kind == INSTANCES:
                about = {"has_classes": self.predictor.model.kind.has_classes}
                content = json.dumps([about, self._coco_results(photo, found)])
            else:
                content = self._save_picture(
                    task, folder.picture_path(task.entry, kind), kind, photo, found
                )
            results[kind] = self._wanted[kind]._replace(content=content)
        height, width = photo.pixels.shape[:2]
        digest = digest_of(task.source) if task.source.is_file() else ""
        return task.entry._replace(digest=digest, height=height, width=width), results

    def _save_picture(
        self, task: Task, path: Path, kind: str, photo: Photo, found: Prediction
    ) -> str:
        """Returns the digest of the file."""
        threshold = self.predictor.mask_threshold
        is_last_use = kind == "overlay" or "overlay" not in task.kinds
        picture = draw(kind, photo, found, threshold, self.background, in_place=is_last_use)
        try:
            write_png(path, picture, photo.profile if kind in _PHOTO_KINDS else None)
        except OSError as error:
            # A full disk or a read-only folder would fail every other photo too.
            if error.errno not in (errno.ENAMETOOLONG, errno.EINVAL, errno.EISDIR, errno.EEXIST):
                raise
            raise UserError(f"{task.source}: cannot write {path}: {error.strerror}") from None
        if is_giant(photo.pixels.size // 3):
            return_freed_memory()  # that of the encoder
        return digest_of(path)

    def _coco_results(self, photo: Photo, found: Prediction) -> list[dict[str, Any]]:
        """Without an instance model, each connected part of the mask is one."""
        model = self.predictor.model
        if found.masks is None or found.scores is None or found.classes is None:
            masks = split_components(found.mask, model.cfg.DATASETS.MIN_COMPONENT_AREA)
            scores, classes = [found.saliency[mask].mean() for mask in masks], [0] * len(masks)
        else:
            masks, scores, classes = list(found.masks), list(found.scores), found.classes.tolist()
        return [
            model.coco_category(position)
            | {
                "score": float(score),
                "bbox": cv2.boundingRect(mask.view(np.uint8)),
                "segmentation": encode_mask(mask),
            }
            for mask, score, position in zip(
                full_size_masks(masks, photo), scores, classes, strict=True
            )
        ]
