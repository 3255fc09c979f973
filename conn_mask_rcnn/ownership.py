"""The one rule on replacing: a file may go only if its bytes are ones that we recorded writing."""

import hashlib
import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import scratch_folder, write_atomically

RECORD_FILE = ".connnet-results.sqlite"

_JSON_RECORD_FILE = ".connnet-files.json"  # the record as release 0.3 kept it
_TEXT_SUFFIXES = (".json", ".txt", ".csv", ".md", ".tex", ".yaml", ".html", ".svg")
_WAIT_SECONDS = 600


def digest_of(path: Path) -> str:
    """The file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(path: Path) -> str:
    """A file's digest. That of a text ignores its line endings, which Git and editors change."""
    if path.suffix.lower() not in _TEXT_SUFFIXES:
        return digest_of(path)
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for line in file:
            digest.update(line.replace(b"\r\n", b"\n"))
    return digest.hexdigest()


class WrittenFiles:
    """The digests of what commands have written, which decide what they may replace.

    A digest is recorded before its file appears, so a kill never leaves a file unaccounted for.

    Args:
        folder: an output folder, which keeps its own record. None is for single files that the user
            names. Their record is in the user's cache, so that nothing is left beside them.
        option: how the user chose the path, for the message of a refusal.
    """

    # Nothing waits for the disk, as the pictures that are recorded do not either.
    schema = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS written (digest PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS reserved (name PRIMARY KEY) WITHOUT ROWID;
    """

    def __init__(self, folder: Path | None = None, option: str = "--output") -> None:
        self._folder, self._option = folder, option
        self._record = (folder or user_cache_path("conn_mask_rcnn")) / RECORD_FILE

    def owns(self, path: Path) -> bool:
        """Whether nothing is lost if the file goes. An empty one, as from mktemp, holds nothing."""
        if not path.is_file():
            return False
        if path.stat().st_size == 0:
            return True
        records = self._record, self._record.with_name(_JSON_RECORD_FILE)
        if not any(map(os.path.exists, records)):  # asking would leave an empty record behind
            return False
        if self.is_reserved(path):
            return True
        query = "SELECT 1 FROM written WHERE digest=?"
        return any(self.sql(query, digest(path)).fetchone() for digest in (digest_of, fingerprint))

    def check(self, *paths: Path, can_overwrite: bool = False) -> None:
        """Refuse if writing to these paths would replace something of the user's."""
        other_way = "add --overwrite" if can_overwrite else f"choose another {self._option}"
        for path in paths:
            if os.path.lexists(path) and not self.owns(path):
                raise UserError(
                    f"{path} would be replaced, but this command did not write it, or it has been "
                    f"changed since. Move it, or {other_way}"
                )

    @contextmanager
    def replacing(self, path: Path, *, overwrite: bool = False) -> Iterator[Path]:
        """Yield a scratch path of the same name, which is recorded and then takes `path`'s place.

        Call `check` first where the work is long, so that a refusal does not waste it.
        """
        with scratch_folder(path.parent) as scratch:
            yield scratch / path.name
            if not overwrite:
                self.check(path)
            self.add([fingerprint(scratch / path.name)])
            (scratch / path.name).replace(path)

    def write(self, files: Mapping[Path, str | bytes]) -> None:
        """Write all of the files, or refuse before the first. Text is written as UTF-8."""
        self.check(*files)
        for path, content in files.items():
            with self.replacing(path) as scratch:
                write_atomically(scratch, content)

    def add(self, fingerprints: Iterable[str]) -> None:
        for digest in fingerprints:
            self.sql("INSERT OR IGNORE INTO written VALUES (?)", digest)

    def reserve(self, path: Path) -> None:
        """Own a log, or a folder that is being filled, whatever it holds until `settle`."""
        self.sql("INSERT OR IGNORE INTO reserved VALUES (?)", self._name(path))

    def is_reserved(self, path: Path) -> bool:
        """Whether it is, or a folder that holds it."""
        names = (name for (name,) in self.sql("SELECT name FROM reserved").fetchall())
        return any(Path(self._name(path)).is_relative_to(name) for name in names)

    def settle(self, path: Path, files: Iterable[Path]) -> None:
        """End the reservation of `path`, if it has one, and record the files that it covered."""
        if self.is_reserved(path):
            self.add(fingerprint(file) for file in files if file.is_file())
            self.sql("DELETE FROM reserved WHERE name=?", self._name(path))

    def sql(self, statement: str, *values: Any) -> sqlite3.Cursor:
        """Run one statement on the record."""
        try:
            return self._database.execute(statement, values)
        except sqlite3.Error as error:
            raise UserError(f"{self._record}: the record of written files: {error}") from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's changes or none, with no other process's in between."""
        self.sql("BEGIN IMMEDIATE")
        try:
            yield
        except BaseException:
            self._database.rollback()
            raise
        self.sql("COMMIT")

    def close(self) -> None:
        self._database.close()

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder or "").as_posix()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        if self._folder is None:
            with suppress(OSError, sqlite3.Error):
                return self._connect(self._record)
            return self._connect(Path(":memory:"))  # a read-only home must not stop a command
        database = self._connect(self._record)
        if (earlier := self._folder / _JSON_RECORD_FILE).is_file():
            for name, digest in read_json(earlier).items():
                table = "written" if digest else "reserved"
                database.execute(f"INSERT OR IGNORE INTO {table} VALUES (?)", [digest or name])
            earlier.unlink()
        return database

    def _connect(self, path: Path) -> sqlite3.Connection:
        path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(
            path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        weakref.finalize(self, database.close)
        if not path.exists() or os.access(path, os.W_OK):  # a read-only folder is still scored
            database.executescript(self.schema)
        return database
