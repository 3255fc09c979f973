"""A command replaces or deletes only what it wrote itself."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import write_atomically

# How a single output file says that this program wrote it.
PRODUCER = "conn_mask_rcnn"
_RECORD = ".connnet-files.json"
_HEAD_BYTES = 4096


def digest_of(path: Path) -> str:
    """The file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
