"""The one rule on replacing: a file may go only if its bytes are ones that we recorded writing."""

import hashlib
import json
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
# Nothing waits for the disk, as the files that are recorded do not either.
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS written (digest PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS reserved (name PRIMARY KEY) WITHOUT ROWID;
"""
# How a single output file says that this program wrote it.
PRODUCER = "conn_mask_rcnn"
_RECORD = ".connnet-files.json"
_HEAD_BYTES = 4096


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

    def __init__(self, folder: Path | None = None, option: str = "--output") -> None:
        self._folder, self._option = folder, option
        self._record = (folder or user_cache_path("conn_mask_rcnn")) / RECORD_FILE

    def owns(self, path: Path) -> bool:
        """Whether nothing is lost if the file goes. An empty one, as from mktemp, holds nothing."""
        if not path.is_file():
            return False
        if path.stat().st_size == 0 or self.is_reserved(path):
            return True
        query = "SELECT 1 FROM written WHERE digest=?"
        return any(self.sql(query, digest(path)).fetchone() for digest in (digest_of, fingerprint))

    def check(self, *paths: Path) -> None:
        """Refuse if writing to these paths would replace something of the user's."""
        for path in paths:
            if os.path.lexists(path) and not self.owns(path):
                raise UserError(
                    f"{path} would be replaced, but this command did not write it, or it has been "
                    f"changed since. Move it, or choose another {self._option}"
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
            path, timeout=_WAIT_SECONDS, autocommit=True, check_same_thread=False
        )
        weakref.finalize(self, database.close)
        database.executescript(_SCHEMA)
        return database


def not_ours(path: Path, option: str) -> UserError:
    return UserError(
        f"{path} would be replaced, but this command did not write it, or it has been changed "
        f"since. Move it, or choose another {option}"
    )


def check_replaceable(path: Path, option: str, *marks: bytes) -> None:
    """For a single output file. The command's own have one of `marks` near their start."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if not any(mark in head for mark in marks):
            raise not_ours(path, option)


def seal(path: Path) -> None:
    """Mark a single output file as unedited. Editors keep its metadata, but not its time."""
    status = path.stat()
    os.utime(path, ns=(status.st_atime_ns, _sealed_time(status)))


def is_sealed(path: Path) -> bool:
    """Never on a file system with coarse times, where the file then counts as the user's."""
    status = path.stat()
    return status.st_mtime_ns == _sealed_time(status)


def _sealed_time(status: os.stat_result) -> int:
    """Its time, with the digits below a millisecond taken from its size. NTFS counts in 100 ns."""
    return status.st_mtime_ns // 10**6 * 10**6 + 100 * (1 + status.st_size % 9999)


class OwnFiles:
    """The names in a folder that commands have written, which a hidden file there lists.

    A file that is written in one go is listed with its digest, so a user's changes make it theirs.
    """

    def __init__(self, folder: Path, option: str = "--output") -> None:
        """`option` is how the user chose the folder."""
        self._folder = folder
        self._option = option
        self.is_recorded = (folder / _RECORD).is_file()
        self._digests: dict[str, str] = read_json(folder / _RECORD) if self.is_recorded else {}

    def paths(self) -> list[Path]:
        """Those that exist, and are still as they were written."""
        # The record may have come from elsewhere, and must not reach out of its folder.
        inside = (name for name in self._digests if not {"..", "/"} & set(Path(name).parts))
        return [self._folder / name for name in inside if self._is_own(name)]

    def check(self, names: Iterable[str]) -> None:
        """Refuse if writing to these names would replace something of the user's."""
        for name in names:
            if os.path.lexists(self._folder / name) and not self._is_own(name):
                raise not_ours(self._folder / name, self._option)

    def claim(self, names: Iterable[str]) -> None:
        """Check and record names that are about to be written."""
        self.check(names := list(names))
        self._record(dict.fromkeys(names, ""))

    def adopt(self, names: Iterable[str]) -> None:
        """Take files that are known to be a command's as its own."""
        self._record(dict.fromkeys(names, ""))

    def write(self, files: Mapping[str, str | bytes]) -> None:
        self.claim(files)
        for name, content in files.items():
            write_atomically(self._folder / name, content)
        self._record({name: digest_of(self._folder / name) for name in files})

    def _is_own(self, name: str) -> bool:
        path = self._folder / name
        if name not in self._digests or not path.exists():
            return False
        return not self._digests[name] or (
            path.is_file() and self._digests[name] == digest_of(path)
        )

    def _record(self, digests: dict[str, str]) -> None:
        present = {n: d for n, d in self._digests.items() if not d or (self._folder / n).exists()}
        self._digests = present | digests
        write_atomically(self._folder / _RECORD, json.dumps(self._digests, indent=1))
        self.is_recorded = True
