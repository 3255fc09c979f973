"""Finding the file that a name stands for, however the name was spelled."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from conn_mask_rcnn.media.listing import IMAGE_SUFFIXES, list_images

_MASK_SUFFIX = re.compile(
    r"[-_. ](mask|gt|label|seg|segmentation|anno|annotation|alpha|matte|inst|instance|sal|pred)s?$",
    re.IGNORECASE,
)


class NameIndex[Value]:
    """Looks up values by file name, preferring the closest spelling.

    In turn it tries the name as it is, without its extension, in any case, and without a suffix
    such as `_mask`.
    """

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._tables: dict[int, dict[str, list[Value]]] = defaultdict(lambda: defaultdict(list))
        for name, value in entries:
            for closeness, spelling in enumerate(_spellings(name)):
                self._tables[closeness][spelling].append(value)

    def find(self, name: str) -> list[Value]:
        """The closest matches of `name`: none, one, or several if it is ambiguous."""
        exact, stem, folded, bare = _spellings(name)
        # The second try finds `a.jpg.png` for `a.jpg`; the last, `a.png` for `a_mask.png`.
        tries = ((0, exact), (1, exact), (1, stem), (2, folded), (3, folded), (3, bare))
        for closeness, spelling in tries:
            if matches := self._tables[closeness].get(spelling):
                return matches
        return []

    def find_path(self, path: str) -> list[Value]:
        """Like `find`, for a path that may begin with folders that the index does not know."""
        for tail in path_tails(path):
            if matches := self.find(tail):
                return matches
        return []


def path_tails(path: str) -> list[str]:
    """`a/b/c.jpg`, `b/c.jpg` and `c.jpg`."""
    parts = path.replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def images_by_name(folder: Path) -> dict[str, Path]:
    """The images under `folder`, by their path relative to it, with forward slashes."""
    depth = len(folder.parts)
    return {"/".join(path.parts[depth:]): path for path in list_images(folder, recursive=True)}


def without_extension(name: str) -> str:
    """Strip an image extension only, so that `scan.01` keeps its dot."""
    stem, dot, extension = name.rpartition(".")
    return stem if dot + extension.lower() in IMAGE_SUFFIXES else name


def has_mask_suffix(name: str) -> bool:
    return _MASK_SUFFIX.search(without_extension(name)) is not None


def _spellings(name: str) -> tuple[str, str, str, str]:
    # macOS stores accents decomposed, and Windows writes backslashes.
    exact = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
    stem = without_extension(exact)
    folded = stem.casefold()
    return exact, stem, folded, without_extension(_MASK_SUFFIX.sub("", folded))
