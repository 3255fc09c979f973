"""The cache of ONNX exports. An entry's name holds its checksum, so a damaged one is never run."""

import hashlib
import os
import sys
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from conn_mask_rcnn.errors import printable
from conn_mask_rcnn.files import PARTIAL_SUFFIX, write_atomically

KEPT_EXPORTS = 8

_PACKAGE = Path(__file__).parents[1]
_GRAPH_SOURCES = (
    "connectivity/*.py",
    "networks/*.py",
    "onnx/*.py",
)


def cached_export(
    name: str, recipe: str, export: Callable[[], bytes], sources: Iterable[Path] = ()
) -> Path | bytes:
    """The file of what `export` makes, or the bytes themselves where they cannot be kept.

    A change to `recipe`, to the code of the networks or to further `sources` makes it anew.
    """
    digest = hashlib.sha256(recipe.encode())
    own = (path for pattern in _GRAPH_SOURCES for path in _PACKAGE.glob(pattern))
    for source in sorted({*own, *sources}):
        digest.update(source.read_bytes())
    folder, key = user_cache_path("conn_mask_rcnn"), digest.hexdigest()[:20]
    for path in folder.glob(f"{key}-*.onnx"):
        with suppress(OSError):
            if path.name == _entry_name(key, path.read_bytes()):
                with suppress(OSError):  # a read-only cache is still of use
                    os.utime(path)
                return path
            path.unlink()

    print(printable(f"Preparing {name} for this CPU, once, in {folder}"), file=sys.stderr)
    graph = export()
    path = folder / _entry_name(key, graph)
    try:
        write_atomically(path, graph)
        _remove_least_used(folder)
    except OSError as error:
        advice = "XDG_CACHE_HOME can name a folder to keep it in"
        print(f"It cannot be kept ({error.strerror}). {advice}", file=sys.stderr)
        return graph
    return path


def _entry_name(key: str, graph: bytes) -> str:
    return f"{key}-{zlib.crc32(graph):08x}.onnx"


def _remove_least_used(folder: Path) -> None:
    with suppress(FileNotFoundError):  # another process is doing the same
        entries = [*folder.glob("*-*.onnx"), *folder.glob(f".*{PARTIAL_SUFFIX}")]
        for path in sorted(entries, key=os.path.getmtime)[:-KEPT_EXPORTS]:
            path.unlink()
