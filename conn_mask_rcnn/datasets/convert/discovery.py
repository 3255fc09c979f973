"""Finding the folders and lists of a layout in an unpacked release."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from conn_mask_rcnn.datasets.convert.pairing import Pair, pair_annotators, pair_folders
from conn_mask_rcnn.datasets.layouts import Folders, Layout
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.listing import is_junk

_MAX_DEPTH = 4


class Release:
    """A public dataset as somebody unpacked it, perhaps inside other folders."""

    def __init__(self, layout: Layout, root: Path) -> None:
        if not root.is_dir():
            raise UserError(f"{root}: no such folder. Unpack {layout.title}, and give its folder")
        self._layout = layout
        self._root = root.resolve()
        self._folders = [self._root]
        self._files: list[Path] = []
        list_names = {name.lower() for names in layout.lists.values() for name in names}
        for parent, folders, files in os.walk(self._root, followlinks=True):
            is_deepest = len(Path(parent).parts) - len(self._root.parts) == _MAX_DEPTH
            folders[:] = [] if is_deepest else sorted(f for f in folders if not is_junk(f))
            self._folders += [Path(parent, folder) for folder in folders]
            self._files += [Path(parent, file) for file in files if file.lower() in list_names]

    def pairs(self) -> dict[str, tuple[Path, list[Pair]]]:
        """For each split that is present, its photo folder and the pairs in it."""
        found = {
            split: pairs
            for split, arrangements in self._layout.folders.items()
            if (pairs := next(filter(None, map(self._pair, arrangements)), None))
        }
        if not found:
            expected = next(iter(self._layout.folders.values()))[0]
            raise UserError(
                f"{self._root}: this does not look like {self._layout.title}, which has folders "
                f"named like '{expected.images}' and '{expected.masks}'. For another arrangement, "
                f"run `connnet convert {self._layout.kind} IMAGES MASKS --name {self._layout.name}`"
            )
        return found

    def lists(self) -> dict[str, Path]:
        """The official list of each split that has one here."""
        return {
            split: path
            for split, names in self._layout.lists.items()
            if (path := next(filter(None, map(self._find_file, names)), None))
        }

    def _pair(self, folders: Folders) -> tuple[Path, list[Pair]] | None:
        images, masks = self._find_folder(folders.images), self._find_folder(folders.masks)
        if images is None or masks is None:
            return None
        if self._layout.annotator_votes:
            return images, pair_annotators(images)
        empty_masks = self._find_folder(folders.empty_masks) if folders.empty_masks else None
        pairs = pair_folders(
            images,
            masks,
            photo_suffix=self._layout.photo_suffix,
            skip_unlabelled=self._layout.partly_labelled or empty_masks is not None,
        )
        if empty_masks:
            labelled = {pair.name: pair for pair in pairs}
            pairs = [
                labelled.get(pair.name, Pair(pair.name, pair.masks, must_be_empty=True))
                for pair in pair_folders(images, empty_masks)
            ]
        return images, pairs

    def _find_folder(self, pattern: str) -> Path | None:
        if not pattern:
            return self._root
        ending = re.compile(f"/({pattern.replace('-', '[-_ ]?')})$", re.IGNORECASE)
        # The given folder's own name may begin a match, but is no evidence by itself.
        return _shallowest(path for path in self._folders[1:] if ending.search(path.as_posix()))

    def _find_file(self, name: str) -> Path | None:
        return _shallowest(path for path in self._files if path.name.lower() == name.lower())


def _shallowest(paths: Iterable[Path]) -> Path | None:
    ranked = sorted(paths, key=lambda path: len(path.parts))
    if len(ranked) > 1 and len(ranked[0].parts) == len(ranked[1].parts):
        raise UserError(
            f"both {ranked[0]} and {ranked[1]} fit the layout. Give a folder that holds one of them"
        )
    return ranked[0] if ranked else None
