"""Finding the photos that a file of labels names, and never another file in their place."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from conn_mask_rcnn.datasets.names import (
    NameIndex,
    has_mask_suffix,
    images_by_name,
    path_tails,
    without_extension,
)
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.listing import JPEG_SUFFIXES

_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:id|idation|ing)?(?![a-z])", re.IGNORECASE)


class PhotoLookup:
    """Labels often carry the folders of the machine that drew them. Those may be left out if all
    of the labels' photos then lose the same ones, and nothing says that another folder is meant.
    """

    def __init__(self, images: Path, names: Sequence[str], *, loose: bool = False) -> None:
        """`names` are all that will be looked up. `loose` goes by a file's stem alone."""
        self._images = images
        self._loose = loose
        self._index = NameIndex((name, name) for name in images_by_name(images))
        self._dropped = sorted({found[0] for found in map(self._closest, names) if found[1]})

    def __call__(self, name: str, source: Path) -> str:
        """The photo's path under the folder. `source` is the file that names it."""
        dropped, matches = self._closest(name)
        if len(matches) != 1:
            cause = f"fits {' and '.join(matches)}" if matches else "is not"
            raise UserError(f"{source}: {name} {cause} under {self._images}")
        if not self._loose and not (_is_same_file(name, matches[0]) and self._may_drop(dropped)):
            raise UserError(
                f"{source}: {name} is not under {self._images}. "
                f"If {matches[0]} there is the same photo, add --loose-names"
            )
        return matches[0]

    def _closest(self, name: str) -> tuple[str, list[str]]:
        """The leading folders that have to go, and what then matches."""
        whole, *_ = tails = path_tails(name)
        found = ((whole.removesuffix(tail).rstrip("/"), self._index.find(tail)) for tail in tails)
        return next((pair for pair in found if pair[1]), ("", []))

    def _may_drop(self, folders: str) -> bool:
        if folders in ("", "."):
            return True
        real, last = self._images.resolve(), PurePosixPath(folders).name
        meant, given = (
            _SPLIT_WORD.findall("/".join(p.parts[-2:]).lower())
            for p in (PurePosixPath(folders), real)
        )
        if len(self._dropped) > 1 or (meant and given and not set(meant) & set(given)):
            return False
        others = (folder / last for folder in (real, real.parent) if last not in ("", ".."))
        return last == real.name or not any(map(os.path.isdir, others))


def _is_same_file(name: str, match: str) -> bool:
    """Whether the two differ in no more than spelling. A name may lack its extension."""
    kinds = [text[len(without_extension(text)) :].lower() for text in (name, match)]
    is_same_kind = kinds[0] in ("", kinds[1]) or JPEG_SUFFIXES.issuperset(kinds)
    return is_same_kind and has_mask_suffix(name) == has_mask_suffix(match)
