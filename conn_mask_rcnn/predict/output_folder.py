"""An output folder of `connnet predict`: what is done, what may be replaced, and the lists."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from conn_mask_rcnn.datasets.coco import IMAGE_LIST
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import scratch_folder, write_pieces
from conn_mask_rcnn.inference.outputs import json_list, png_names
from conn_mask_rcnn.media.encoding import write_picture
from conn_mask_rcnn.ownership import RECORD_FILE, digest_of, fingerprint
from conn_mask_rcnn.parallel import map_in_threads
from conn_mask_rcnn.predict import gathering
from conn_mask_rcnn.predict.ledger import Ledger, Result, Source
from conn_mask_rcnn.predict.outputs import OUTPUTS, PHOTO_SUFFIXES, VIDEO_SUFFIXES, Kind
from conn_mask_rcnn.predict.writer import NAME_ERRORS, Outcome, Task, Writer


class OutputFolder:
    def __init__(self, path: Path, scratch: Path, writer: Writer, overwrite: bool) -> None:
        self._path, self._scratch, self._overwrite = path, scratch, overwrite
        self._model, self._describe = writer.predictor.model, cache(writer.describe)
        self._ledger = Ledger(path)

    @classmethod
    @contextmanager
    def open(
        cls, path: Path, writer: Writer, kinds: Sequence[Kind], *, overwrite: bool
    ) -> Iterator["OutputFolder"]:
        """The lists are written at the end, also when the run breaks off.

        `kinds` are those that photos are to get. Videos are in no list.
        `overwrite` makes every result anew, even one that is another photo's or was edited.
        """
        with scratch_folder(path) as scratch:
            folder = cls(path, scratch, writer, overwrite)
            ledger = folder._ledger
            ledger.upgrade()
            try:
                if kinds:
                    lists = folder._lists([kind.name for kind in kinds])
                    ledger.check(*(path / name for name in lists))
                try:
                    yield folder
                finally:
                    if kinds and any(ledger.photos()):
                        folder._write_lists()
            finally:
                if ledger.is_empty():  # a refusal leaves nothing behind
                    ledger.close()
                    (path / RECORD_FILE).unlink(missing_ok=True)

    def plan(self, inputs: Mapping[Path, Path], kinds: Sequence[Kind]) -> list[Task]:
        """Find what each input still needs, or refuse and leave all as it is.

        Args:
            inputs: the paths of photos, or of videos, by their names in this folder.
        """
        ledger = self._ledger
        known = [path for name, path in inputs.items() if ledger.source(name).id and path.is_file()]
        digests = dict(zip(known, map_in_threads(digest_of, known), strict=True))
        with ledger.transaction():
            new = [name for name in inputs if not ledger.source(name).id]
            suffix = ".mp4" if kinds[0].suffix in VIDEO_SUFFIXES else ".png"
            for name, target in zip(new, png_names(new, ledger.has_target, suffix), strict=True):
                ledger.put(Source(None, name.as_posix(), target.as_posix()))
            tasks = [
                self._plan(path, name, digests.get(path), kinds) for name, path in inputs.items()
            ]
        return [task for task in tasks if task.files]

    def place(self, batch: list[Outcome]) -> None:
        """Move finished files into the folder. An outcome fails if its files cannot be moved."""
        ledger = self._ledger
        done = [(o, ledger.source(o.task.name)) for o in batch if not o.failure]
        # Their results count as out of date until all files have moved, in case of a kill.
        with ledger.transaction():
            for outcome, source in done:
                ledger.add(outcome.written.values())
                is_same = source.digest == outcome.digest
                remade = {kind.key for kind in outcome.contents}
                for key, result in ledger.results(source).items():
                    if key in remade or not is_same:
                        ledger.put_result(source, key, Result(result.model, ""))
        with ledger.transaction():
            for outcome, source in done:
                self._place(outcome, source)

    def mixed(self, kinds: Sequence[Kind]) -> list[str]:
        """Those of the kinds in which other inputs have the results of another model."""
        return [
            kind.name
            for kind in kinds
            if any(r.model != self._describe(kind).model for _, r in self._ledger.of_kind(kind.key))
        ]

    def _plan(self, path: Path, name: Path, digest: str | None, kinds: Sequence[Kind]) -> Task:
        source = self._ledger.source(name)
        stored = self._ledger.results(source)
        if digest and source.digest not in ("", digest) and not self._overwrite:
            raise UserError(
                f"{self._path} holds the results of another photo or video called {name}, or of "
                f"{path} before it changed. Choose another --output, or add --overwrite"
            )
        task = Task(path, name, self._scratch, {})
        for kind in kinds:
            files, result = kind.files(source.stem), stored.get(kind.key)
            if self._overwrite or source.digest != digest or not self._is_done(kind, files, result):
                self._check(files, is_result=result is not None)
                task.files[kind] = files
        return task

    def _is_done(self, kind: Kind, files: list[Path], result: Result | None) -> bool:
        """A file that the user has retouched counts, and one that was emptied does not."""
        if result is None or result.recipe != self._describe(kind).recipe:
            return False
        paths = (self._path / file for file in files)
        digests = result.content.partition("\n")[0].split()
        return all(
            path.is_file() and (path.stat().st_size or digest_of(path) == digest)
            for path, digest in zip(paths, digests, strict=False)
        )

    def _check(self, files: list[Path], *, is_result: bool) -> None:
        """Where a result was written, `overwrite` also takes a file that has been edited."""
        if not (is_result and self._overwrite):
            paths = (self._path / file for file in files)
            self._ledger.check(*paths, can_overwrite=is_result)

    def _place(self, outcome: Outcome, source: Source) -> None:
        stored, files = self._ledger.results(source), outcome.task.files
        try:
            for kind in files:  # again, as the user may have gone on retouching
                self._check(files[kind], is_result=kind.key in stored)
            for file in (file for kind in files for file in files[kind]):
                if file in outcome.written:
                    self._move(file)
                else:  # of an earlier run that found more instances
                    (self._path / file).unlink(missing_ok=True)
        except (UserError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in NAME_ERRORS:
                raise
            outcome.failure = str(error)
            return
        self._ledger.put(Source(*source[:3], outcome.digest, *outcome.size))
        for kind, content in outcome.contents.items():
            self._ledger.put_result(
                source, kind.key, self._describe(kind)._replace(content=content)
            )
            if outcome.confidence is not None:
                self._ledger.put_confidence(source, kind.key, outcome.confidence)

    def _move(self, file: str | Path) -> None:
        (self._path / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self._scratch / file, self._path / file)  # a link may lead to another disk

    def _lists(self, wanted: Sequence[str] = ()) -> dict[str, Iterator[Any]]:
        """Each file about all of the folder's photos: its text in pieces, or its picture."""
        ledger = self._ledger

        def current(name: str) -> Iterator[tuple[Source, Result]]:
            yield from (row for row in ledger.of_kind(name) if row[1].recipe)

        def image(source: Source, kind: str = "") -> dict[str, Any]:
            """With the confidence of that kind of result, or else of the latest."""
            known = ledger.confidences(source)
            confidence = known.get(kind or next(reversed(known), ""))
            entry = source.coco_image()
            return entry if confidence is None else entry | {"confidence": round(confidence, 4)}

        def images() -> Iterator[dict[str, Any]]:
            if not any(ledger.of_kind("instances")):
                yield from map(image, ledger.photos())
            for source, result in current("instances"):
                about = {"model": result.model} | json.loads(result.text)[0]
                yield image(source, "instances") | about

        lists: dict[str, Iterator[Any]] = {IMAGE_LIST: json_list(images())}
        for name, output in OUTPUTS.items():
            kind = Kind(name, output.suffixes[0])
            gathered = gathering.Gathered(partial(current, name), kind, self._path, self._model)
            for file, gather in output.gather:
                if name in wanted or any(ledger.of_kind(name)):
                    lists[file] = getattr(gathering, gather)(gathered)
        return lists

    def _write_lists(self) -> None:
        with self._ledger.transaction():
            lists = self._lists()
            self._ledger.check(*(self._path / name for name in lists))
            for name, pieces in lists.items():
                path = self._scratch / name
                if path.suffix not in PHOTO_SUFFIXES:
                    write_pieces(path, pieces)
                elif (picture := next(pieces, None)) is not None:
                    write_picture(path, picture)
                if path.exists():
                    self._ledger.add([fingerprint(path)])
        for name in lists:
            if (self._scratch / name).exists():
                self._move(name)
            else:  # a sheet with nothing left to show
                (self._path / name).unlink(missing_ok=True)
