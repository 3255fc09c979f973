"""Predicting for many photos into a folder, in any number of processes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import groupby
from pathlib import Path

from tqdm import tqdm

from conn_mask_rcnn.config.kinds import max_instances
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.inference.batching import is_giant
from conn_mask_rcnn.media.listing import Mentions
from conn_mask_rcnn.memory import return_freed_memory
from conn_mask_rcnn.parallel import worker_pool
from conn_mask_rcnn.predict.inputs import Input
from conn_mask_rcnn.predict.ledger import INSTANCES, PICTURE_KINDS, Ledger
from conn_mask_rcnn.predict.output_folder import OutputFolder, Task, split_kind
from conn_mask_rcnn.predict.pictures import PHOTO_KINDS, Style, describe
from conn_mask_rcnn.predict.process_group import Team
from conn_mask_rcnn.predict.saving import Saved, Saver
from conn_mask_rcnn.predict.summary import Summary

# So many photos are checked against the folder, and refused or reserved, at a time.
_PLANNED_PHOTOS = 4096
# Each of several processes reports after so many, which is what a kill can lose of its work.
_ROUND_PHOTOS = 256


class PhotoJob:
    """Writes `output/<kind>/<name>.png` for each picture kind, and the two JSON lists."""

    def __init__(
        self, predictor: Predictor, output: Path, kinds: Sequence[str], style: Style, suffix: str
    ) -> None:
        """`suffix` is for the kinds that show the photo. Maps and masks are always PNG."""
        ending = "" if suffix == ".png" else suffix
        self._wanted = {
            kind + ending * (kind in PHOTO_KINDS): describe(kind, predictor, style)
            for kind in (*PICTURE_KINDS, INSTANCES)
            if kind in kinds
        }
        self._predictor, self._output = predictor, output
        self._save = Saver(predictor.model, output, self._wanted, style)
        self._slots = max_instances(predictor.model.cfg)
        self._paged = Mentions("only the first page or frame was read of")
        self._crowded = Mentions(f"more objects than the model's limit of {self._slots} may be in")

    def lead(self, photos: Iterable[Input], team: Team, *, overwrite: bool = False) -> Summary:
        """Process the photos whose results are not there yet."""
        self._output.mkdir(parents=True, exist_ok=True)
        summary = Summary("photos")
        with Ledger.open(self._output) as ledger, tqdm(unit="photo", disable=None) as progress:
            folder, has_planned = OutputFolder(self._output, ledger, overwrite=overwrite), False
            try:
                for chunk in _chunks(photos):
                    self._protect_inputs(chunk.values())
                    tasks, has_planned = folder.plan(chunk, self._wanted), True
                    summary.total += len(chunk)
                    summary.skipped += len(chunk) - len(tasks)
                    progress.total = summary.total - summary.skipped
                    step = _ROUND_PHOTOS * team.size
                    for start in range(0, len(tasks), step):
                        own = team.deal(tasks[start : start + step]) or []
                        for batch in team.collect(self._process(own)):
                            self._record(batch, folder, summary)
                            progress.update(len(batch))
            finally:
                if has_planned:
                    folder.write_lists()
            team.deal(None)
            for mentions in (folder.changed_photos, self._paged, self._crowded):
                summary.notes += mentions.notes()
            if mixed := folder.mixed_kinds(self._wanted):
                summary.notes.append(
                    f"in {', '.join(mixed)}, other photos have the results of another model or "
                    "threshold. `connnet evaluate` does not score such a mixture"
                )
        return summary

    def follow(self, team: Team) -> None:
        while (tasks := team.deal()) is not None:
            team.collect(self._process(tasks))

    def _protect_inputs(self, photos: Iterable[Path]) -> None:
        """Even an earlier result is not replaced while it is an input."""
        kinds = (split_kind(kind)[0] for kind in self._wanted)
        folders = tuple(os.path.realpath(self._output / kind) + os.sep for kind in kinds)
        for photo in photos:
            if os.path.realpath(photo).startswith(folders):
                raise UserError(
                    f"{photo} is an input, and lies where the results would go: change --output"
                )

    def _process(self, tasks: list[Task]) -> Iterator[list[Saved]]:
        """One batch is written while the model works on the next."""
        waiting = iter(tasks)
        writing: list[Future[Saved]] = []
        with worker_pool(self._predictor.threads) as pool:
            for batch in self._predictor.working_batches(task.source for task in tasks):
                yield [future.result() for future in writing]
                writing = [pool.submit(self._save, next(waiting), found) for found in batch]
                if not isinstance(batch[0], UserError) and is_giant(
                    batch[0].subject.photo.pixels.size // 3
                ):
                    batch.clear()  # it must be gone before the next is decoded
                    yield [writing.pop().result()]
                    return_freed_memory()
            yield [future.result() for future in writing]

    def _record(self, batch: list[Saved], folder: OutputFolder, summary: Summary) -> None:
        folder.record([(saved.task.entry, saved.results) for saved in batch if saved.results])
        for saved in batch:
            summary.empty += saved.is_empty
            if saved.failure:
                summary.failures.append(saved.failure)
                folder.release(saved.task)
            if saved.has_more_frames:
                self._paged.add(saved.task.source)
            if saved.instances >= self._slots:
                self._crowded.add(saved.task.source)


def _chunks(photos: Iterable[Input]) -> Iterator[dict[Path, Path]]:
    """Photos by their names. Neighbours that share a stem are named together."""
    chunk: dict[Path, Path] = {}
    for _, namesakes in groupby(photos, lambda photo: photo.name.stem):
        chunk |= {photo.name: photo.path for photo in namesakes}
        if len(chunk) >= _PLANNED_PHOTOS:
            yield chunk
            chunk = {}
    if chunk:
        yield chunk
