"""Writes that a kill or a full disk cannot leave half done."""

import os
import shutil
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

PARTIAL_SUFFIX = ".connnet-partial"


@contextmanager
def atomic_path(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces `path` if the block succeeds.

    `durable` also waits for the disk, so that the file survives a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # Cut short, since the name itself may be as long as a name can be.
    scratch = path.with_name(f".{path.name[:40]}.{token_hex(6)}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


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
    """Yield a hidden folder for unfinished files, and remove those that killed processes left."""
    from filelock import FileLock  # slow to import, and `--help` reads this module

    parent.mkdir(parents=True, exist_ok=True)
    for left in parent.glob(f".*{PARTIAL_SUFFIX}/"):
        with suppress(OSError), FileLock(f"{left}.lock", timeout=0):  # a live process holds it
            _remove_scratch(left)
    folder = parent / f".{token_hex(6)}{PARTIAL_SUFFIX}"
    try:
        with FileLock(f"{folder}.lock"):
            folder.mkdir()
            yield folder
    finally:
        _remove_scratch(folder)


def _remove_scratch(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    Path(f"{folder}.lock").unlink(missing_ok=True)
