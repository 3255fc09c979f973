"""What an output folder of `connnet predict` knows: the photo and the model behind each result."""

import json
import os
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from conn_mask_rcnn.datasets.coco import RESULT_LIST
from conn_mask_rcnn.errors import UserError

LEDGER_FILE = ".connnet-results.sqlite"
INSTANCES = "instances"
INSTANCE_CUTOUTS = "instance-cutouts"
PICTURE_KINDS = ("map", "mask", INSTANCE_CUTOUTS, "cutout", "overlay")

# Names are bytes, as a file's name need not be valid text.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY, name BLOB UNIQUE, target BLOB UNIQUE,
    place, stamp, digest, height, width
);
CREATE TABLE IF NOT EXISTS results (photo, kind, model, recipe, content, PRIMARY KEY (photo, kind));
CREATE TABLE IF NOT EXISTS targets (folded BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS lists (name PRIMARY KEY, digest);
"""
_WAIT_SECONDS = 600


class Entry(NamedTuple):
    """A photo. Its folder is not stored, as that may be private."""

    id: int | None
    name: str  # as images.json gives it
    target: str  # of its pictures, inside each kind's folder
    place: str = ""  # a digest of its path
    stamp: str = ""  # its size and time
    digest: str = ""  # of its content
    height: int = 0
    width: int = 0


class Result(NamedTuple):
    model: str  # with the thresholds that matter. Results of one model can be scored together
    recipe: str  # all that decides the content. "" from when a run plans it until it is written
    content: str  # the digests of its pictures, or the instances as JSON


class Ledger:
    """Changes are made inside a `transaction`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @classmethod
    @contextmanager
    def open(cls, folder: Path) -> Iterator["Ledger"]:
        """A ledger that a refusal leaves new and empty is removed again."""
        path = folder / LEDGER_FILE
        is_unused = False
        try:
            with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS)) as database:
                # The pictures do not wait for the disk either.
                database.execute("PRAGMA synchronous = OFF")
                database.executescript(_SCHEMA)
                ledger = cls(database)
                try:
                    yield ledger
                finally:
                    is_unused = ledger.is_empty()
        except sqlite3.Error as error:
            raise UserError(f"{path}: the record of this folder's results: {error}") from error
        finally:
            if is_unused:
                path.unlink(missing_ok=True)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's changes or none, with no other process's in between."""
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def is_empty(self) -> bool:
        return not self._database.execute(
            "SELECT 1 FROM photos UNION ALL SELECT 1 FROM lists"
        ).fetchone()

    def entry(self, name: str) -> Entry | None:
        row = self._database.execute("SELECT * FROM photos WHERE name=?", [os.fsencode(name)])
        return next(map(_entry, row), None)

    def has_target(self, name: str) -> bool:
        """Whether a file system might take this name for that of a photo's pictures."""
        query = "SELECT 1 FROM targets WHERE folded=?"
        return bool(self._database.execute(query, [os.fsencode(folded(name))]).fetchone())

    def put(self, entry: Entry) -> Entry:
        """Store a photo, and return it with its id."""
        row = entry.id, os.fsencode(entry.name), os.fsencode(entry.target), *entry[3:]
        cursor = self._database.execute("REPLACE INTO photos VALUES (?,?,?,?,?,?,?,?)", row)
        self._database.execute(
            "REPLACE INTO targets VALUES (?)", [os.fsencode(folded(entry.target))]
        )
        return entry._replace(id=cursor.lastrowid)

    def results(self, entry: Entry) -> dict[str, Result]:
        query = "SELECT kind, model, recipe, content FROM results WHERE photo=?"
        return {kind: Result(*row) for kind, *row in self._database.execute(query, [entry.id])}

    def put_result(self, entry: Entry, kind: str, result: Result) -> None:
        self._database.execute("REPLACE INTO results VALUES (?,?,?,?,?)", (entry.id, kind, *result))

    def remove_result(self, entry: Entry, kind: str) -> None:
        """A photo goes with its last result."""
        self._database.execute("DELETE FROM results WHERE photo=? AND kind=?", (entry.id, kind))
        if not self.results(entry):
            self._database.execute("DELETE FROM photos WHERE id=?", [entry.id])
            self._database.execute(
                "DELETE FROM targets WHERE folded=?", [os.fsencode(folded(entry.target))]
            )

    def of_kind(self, kind: str) -> Iterator[tuple[Entry, Result]]:
        query = "SELECT p.*, model, recipe, content FROM photos p JOIN results ON photo=id"
        rows = self._database.execute(f"{query} WHERE kind=? ORDER BY id", [kind])
        return ((_entry(row[:-3]), Result(*row[-3:])) for row in rows)

    def listing(self) -> Iterator[tuple[dict[str, Any], list[dict[str, Any]]]]:
        """Each COCO image with its results. Beside instances, only the photos that they cover."""
        if self.has_instances():
            for entry, result in self.of_kind(INSTANCES):
                if result.content:
                    about, found = json.loads(result.content)
                    yield _image(entry) | {"model": result.model} | about, found
        else:
            rows = self._database.execute("SELECT * FROM photos WHERE height ORDER BY id")
            yield from ((_image(_entry(row)), []) for row in rows)

    def has_instances(self) -> bool:
        query = "SELECT 1 FROM results WHERE kind=? UNION ALL SELECT 1 FROM lists WHERE name=?"
        return bool(self._database.execute(query, [INSTANCES, RESULT_LIST]).fetchone())

    def list_digest(self, name: str) -> str | None:
        """That of the JSON list of this name when it was written."""
        rows = self._database.execute("SELECT digest FROM lists WHERE name=?", [name])
        return next((digest for (digest,) in rows), None)

    def put_list(self, name: str, digest: str) -> None:
        self._database.execute("REPLACE INTO lists VALUES (?, ?)", (name, digest))


def folded(name: str | Path) -> str:
    """Some file systems tell neither cases nor Unicode forms apart."""
    return unicodedata.normalize("NFC", Path(name).as_posix()).casefold()


def refuse_mixed_pictures(pictures: Iterable[Path], folder: Path) -> None:
    """Refuse pictures under `folder` that several models, or a run that broke off, left there."""
    real = folder.resolve()
    for kind_folder in (real, *real.parents):
        if kind_folder.name in PICTURE_KINDS and kind_folder.with_name(LEDGER_FILE).is_file():
            inner = real.relative_to(kind_folder)
            names = {(inner / path.relative_to(folder)).as_posix() for path in pictures}
            with Ledger.open(kind_folder.parent) as ledger:
                rows = ledger.of_kind(kind_folder.name)
                results = [result for entry, result in rows if entry.target in names]
            if unfinished := sum(not result.recipe for result in results):
                raise UserError(
                    f"{folder}: {unfinished:,} of these pictures are out of date, as their photo "
                    "has changed or a run did not finish. Run `connnet predict` again with "
                    f"--save {kind_folder.name}"
                )
            refuse_mixed_models({result.model for result in results}, folder)
            return


def refuse_mixed_models(models: set[str], source: Path) -> None:
    if len(models) > 1:
        raise UserError(
            f"{source} mixes the results of {' and '.join(sorted(models))}. "
            "Predict all of the photos with one of them"
        )


def _entry(row: tuple[Any, ...]) -> Entry:
    return Entry(row[0], os.fsdecode(row[1]), os.fsdecode(row[2]), *row[3:])


def _image(entry: Entry) -> dict[str, Any]:
    return {"id": entry.id, "file_name": entry.name, "height": entry.height, "width": entry.width}
