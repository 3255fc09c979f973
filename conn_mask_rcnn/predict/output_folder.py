"""The output folder of `connnet predict`: what is done, what may be replaced, and the lists."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from conn_mask_rcnn.datasets.coco import IMAGE_LIST, RESULT_LIST
from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.outputs import png_names, write_instances
from conn_mask_rcnn.media.listing import Mentions
from conn_mask_rcnn.ownership import digest_of, not_ours
from conn_mask_rcnn.predict.ledger import (
    INSTANCE_CUTOUTS,
    INSTANCES,
    PICTURE_KINDS,
    Entry,
    Ledger,
    Result,
)

_UNRECORDED = "an unrecorded model"
_MAX_INSTANCES = 254
_NO_PICTURES = "none"


class Task(NamedTuple):
    """A photo, and the kinds of result that it still needs."""

    source: Path
    entry: Entry
    kinds: list[str]


def split_kind(kind: str) -> tuple[str, str]:
    """Its folder and its suffix. A kind in another format than PNG is called like "cutout.webp"."""
    return Path(kind).stem, Path(kind).suffix or ".png"


def picture_paths(output: Path, entry: Entry, kind: str) -> list[Path]:
    """The file of a photo's result, or all those that its instances could have."""
    folder, suffix = split_kind(kind)
    stem = entry.target.removesuffix(".png")
    if folder != INSTANCE_CUTOUTS:
        return [output / folder / f"{stem}{suffix}"]
    return [output / folder / f"{stem}-{n}{suffix}" for n in range(1, _MAX_INSTANCES + 1)]


def content_of(pictures: list[Path]) -> str:
    return " ".join(map(digest_of, pictures)) or _NO_PICTURES


class OutputFolder:
    def __init__(self, path: Path, ledger: Ledger, *, overwrite: bool = False) -> None:
        """`overwrite` makes every result anew, even one that is another photo's or was edited."""
        self.path = path
        self._ledger = ledger
        self._overwrite = overwrite
        self._has_checked_lists = False
        self.changed_photos = Mentions(
            "photos that have changed, so that their earlier results no longer hold"
        )

    def plan(self, photos: Mapping[Path, Path], wanted: Mapping[str, Result]) -> list[Task]:
        """Reserve the results that are not there yet, or refuse and leave all as it is.

        Args:
            photos: by their names in this folder.
            wanted: the model and the recipe of each kind of result.
        """
        ledger, tasks = self._ledger, []
        with ledger.transaction():
            if ledger.is_empty():
                self._adopt_lists()
            if not self._has_checked_lists:  # once, as they can be huge
                self._check_lists(IMAGE_LIST, *[RESULT_LIST] * (INSTANCES in wanted))
                self._has_checked_lists = True
            new = [name for name in photos if not ledger.entry(name.as_posix())]
            targets = dict(zip(new, png_names(new, ledger.has_target), strict=True))
            for name, source in photos.items():
                entry = ledger.entry(name.as_posix())
                entry = entry or ledger.put(Entry(None, name.as_posix(), targets[name].as_posix()))
                task = self._plan_photo(source, entry, wanted)
                tasks += [task] * bool(task.kinds)
        return tasks

    def record(self, done: list[tuple[Entry, dict[str, Result]]]) -> None:
        with self._ledger.transaction():
            for entry, results in done:
                self._ledger.put(entry)
                for kind, result in results.items():
                    self._ledger.put_result(entry, kind, result)

    def release(self, task: Task) -> None:
        """Give up the reservations of a photo that failed, where they hold nothing."""
        with self._ledger.transaction():
            for kind, result in self._ledger.results(task.entry).items():
                if not (result.content or self._pictures(task.entry, kind)):
                    self._ledger.remove_result(task.entry, kind)

    def write_lists(self) -> None:
        """images.json and instances.json, for all the runs that the folder has seen."""
        ledger = self._ledger
        with ledger.transaction():
            names = IMAGE_LIST, *[RESULT_LIST] * ledger.has_instances()
            self._check_lists(*names)
            for name in names:
                ledger.put_list(name, "")  # ours whatever it holds, should this be killed
        with ledger.transaction():
            write_instances(self.path, ledger.listing(), with_results=RESULT_LIST in names)
            for name in names:
                self._own(self.path / name)

    def mixed_kinds(self, wanted: Mapping[str, Result]) -> list[str]:
        """Those of the kinds in which other photos have the results of another model."""
        return [
            kind
            for kind in wanted
            if any(result.model != wanted[kind].model for _, result in self._ledger.of_kind(kind))
        ]

    def _pictures(self, entry: Entry, kind: str) -> list[Path]:
        return list(filter(os.path.lexists, picture_paths(self.path, entry, kind)))

    def _own(self, path: Path) -> None:
        self._ledger.put_list(path.name, digest_of(path))

    def _plan_photo(self, source: Path, entry: Entry, wanted: Mapping[str, Result]) -> Task:
        stored = self._ledger.results(entry)
        place, stamp = _place_of(source), _stamp_of(source)
        is_unchanged = (entry.place, entry.stamp) == (place, stamp) or (
            bool(entry.digest) and source.is_file() and entry.digest == digest_of(source)
        )
        if stored and not (is_unchanged or entry.place == place or self._overwrite):
            whose = "another photo" if entry.place else "an earlier release, for a photo"
            raise UserError(
                f"{self.path} holds the results of {whose} called {entry.name}, which those of "
                f"{source} would replace. Choose another --output, or add --overwrite"
            )
        kinds = [
            kind
            for kind in wanted
            if self._overwrite or not self._is_done(entry, kind, stored, wanted)
        ]
        if not is_unchanged:
            # Its other results describe a photo that is no more.
            kinds = list(wanted)
            self.changed_photos.add(*[source] * bool(entry.digest))
            stored = {kind: result._replace(recipe="") for kind, result in stored.items()}
            for kind, result in stored.items():
                content = "" if kind == INSTANCES else result.content
                self._ledger.put_result(entry, kind, result._replace(content=content))
            entry = entry._replace(digest="")
        entry = self._ledger.put(entry._replace(place=place, stamp=stamp))
        for kind in kinds:
            if kind != INSTANCES:
                for path in self._pictures(entry, kind):
                    self._check_picture(path, stored.get(kind))
            # A picture may be replaced at any moment from now on, so its digest no longer holds.
            self._ledger.put_result(entry, kind, Result(wanted[kind].model, "", ""))
        return Task(source, entry, kinds)

    def _is_done(
        self, entry: Entry, kind: str, stored: Mapping[str, Result], wanted: Mapping[str, Result]
    ) -> bool:
        if kind not in stored or stored[kind].recipe != wanted[kind].recipe:
            return False
        if kind == INSTANCES or stored[kind].content == _NO_PICTURES:
            return True
        return len(self._pictures(entry, kind)) >= max(1, len(stored[kind].content.split()))

    def _check_picture(self, path: Path, stored: Result | None) -> None:
        if stored is None:
            raise not_ours(path, "--output")
        if stored.content and not self._overwrite and digest_of(path) not in stored.content:
            raise UserError(
                f"{path} has been changed since it was written. Move it, or add --overwrite"
            )

    def _check_lists(self, *names: str) -> None:
        for path in (self.path / name for name in names):
            if path.exists() and self._ledger.list_digest(path.name) not in ("", digest_of(path)):
                raise not_ours(path, "--output")

    def _adopt_lists(self) -> None:
        """Take up a folder that has our lists and no ledger, as releases up to 0.2 wrote it."""
        image_list, result_list = self.path / IMAGE_LIST, self.path / RESULT_LIST
        if (images := _read_list(image_list, {"id", "file_name", "height", "width"})) is None:
            return
        self._own(image_list)
        keys = {"image_id", "file_name", "category_id", "score", "segmentation"}
        found, results = defaultdict(list), _read_list(result_list, keys)
        if results is not None:
            self._own(result_list)
        for result in results or ():
            del result["image_id"]
            found[result["file_name"]].append(result)
        names = [Path(image["file_name"]) for image in images]
        for image, name, target in zip(images, names, png_names(names), strict=True):
            size = {side: image[side] for side in ("height", "width")}
            entry = self._ledger.put(Entry(None, name.as_posix(), target.as_posix(), **size))
            contents = {k: "" for k in PICTURE_KINDS if self._pictures(entry, k)}
            if results is not None:
                about = {key: image[key] for key in image.keys() & {"has_classes"}}
                contents[INSTANCES] = json.dumps([about, found[entry.name]])
            for kind, content in contents.items():
                self._ledger.put_result(entry, kind, Result(_UNRECORDED, _UNRECORDED, content))


def _read_list(path: Path, keys: set[str]) -> list[dict] | None:
    """The entries of a JSON list, or None unless it is one whose entries all have these keys."""
    with suppress(UserError):
        entries = read_json(path)
        if isinstance(entries, list) and all(
            isinstance(e, dict) and keys <= e.keys() for e in entries
        ):
            return entries
    return None


def _place_of(photo: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(photo))).hexdigest()[:32]


def _stamp_of(photo: Path) -> str:
    with suppress(OSError):  # it is reported when the photo is read
        status = photo.stat()
        return f"{status.st_size} {status.st_mtime_ns}"
    return ""
