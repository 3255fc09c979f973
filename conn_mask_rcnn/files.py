"""Writes that a kill or a full disk cannot leave half done."""

import os
import shutil
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from secrets import token_hex

PARTIAL_SUFFIX = ".connnet-partial"


@contextmanager
def atomic_path(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces `path` if the block succeeds.

    `durable` also waits for the disk, so that the file survives a power cut, and removes
    what killed processes left in the folder.
    """
    try:
        with _scratch_path(path.parent, clears_up=durable) as scratch:
            yield scratch
            if durable:
                with scratch.open("rb+") as file:
                    os.fsync(file.fileno())
            scratch.replace(path)
    except OSError as error:
        if error.filename is None or PARTIAL_SUFFIX in Path(str(error.filename)).name:
            error.filename = str(path)
        raise


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Replace `path` with `content` in one step. Text is written as UTF-8."""
    with atomic_path(path, durable=durable) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_pieces(path: Path, pieces: Iterable[str]) -> None:
    """Replace `path` in one step with a text that need not fit in memory."""
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def folded(name: str | Path) -> str:
    """The name as file systems see it that tell neither cases nor Unicode forms apart."""
    return unicodedata.normalize("NFC", Path(name).as_posix()).casefold()


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a hidden folder for unfinished files, and remove what killed processes left."""
    with _scratch_path(parent, clears_up=True) as folder:
        folder.mkdir()
        yield folder


@contextmanager
def _scratch_path(parent: Path, *, clears_up: bool) -> Iterator[Path]:
    """Yield an unused hidden name. A lock beside it tells others that its process is alive.

    Without `clears_up` there is no search and no lock, for files that come by the thousand.
    """
    from filelock import FileLock  # slow to import, and `--help` reads this module

    parent.mkdir(parents=True, exist_ok=True)
    if clears_up:
        for left in parent.glob(f".*{PARTIAL_SUFFIX}"):
            with suppress(OSError), FileLock(f"{left}.lock", timeout=0):
                _remove_scratch(left)
    scratch = parent / f".{token_hex(6)}{PARTIAL_SUFFIX}"
    try:
        with FileLock(f"{scratch}.lock") if clears_up else nullcontext():
            yield scratch
    finally:
        _remove_scratch(scratch)


def _remove_scratch(scratch: Path) -> None:
    if scratch.is_dir():
        shutil.rmtree(scratch, ignore_errors=True)
    for path in (scratch, Path(f"{scratch}.lock")):
        with suppress(OSError):
            path.unlink()
