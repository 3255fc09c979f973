"""The photos that the arguments of `connnet predict` name."""

import glob
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from conn_mask_rcnn.data.coco import IMAGE_LIST
from conn_mask_rcnn.data.ledger import LEDGER_FILE, PICTURE_KINDS
from conn_mask_rcnn.data.listing import is_image_file, list_files, unread_pictures
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.outputs import relative_names


def find_photos(
    inputs: Sequence[str], output: Path, *, recursive: bool = False
) -> tuple[dict[Path, Path], list[str]]:
    """The photos that files, folders and globs name, each once, with its name under `output`.

    Also returns a note on the pictures that were passed over.
    """
    photos: dict[str, Path] = {}
    anchors, notes = [], []
    for pattern in inputs:
        is_literal = os.path.lexists(pattern)
        matches = [pattern] if is_literal else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        found: list[Path] = []
        files: list[Path] = []
        for match in map(Path, matches):
            if match.is_dir():
                files += list_files(match, recursive)
                anchors.append(match / "_")  # names start at the folder, not at the deepest one
            elif is_literal:
                found.append(match)
            else:
                files.append(match)
        found = _without_results([*found, *filter(is_image_file, files)], Path(pattern), output)
        notes += (unread := unread_pictures(files))
        if not found:
            causes = ["no images there" if matches else "no such file", *unread]
            if Path(pattern).is_dir() and not recursive:
                causes.append("--recursive looks in its subfolders")
            raise UserError(f"{pattern}: {'; '.join(causes)}")
        photos |= {os.path.abspath(photo): photo for photo in found}  # noqa: PTH100
    names = relative_names([*photos, *anchors])[: len(photos)]
    return dict(zip(photos.values(), names, strict=True)), notes


def _without_results(photos: list[Path], pattern: Path, output: Path) -> list[Path]:
    """Leave out the pictures that an earlier run wrote, unless `pattern` points right at them."""
    folders = [os.path.realpath(output / kind) for kind in PICTURE_KINDS]

    @cache
    def is_result(path: Path) -> bool:
        return any(map(Path(os.path.realpath(path)).is_relative_to, folders))

    has_results = (output / IMAGE_LIST).exists() or (output / LEDGER_FILE).exists()
    if not has_results or is_result(pattern):
        return photos
    return [photo for photo in photos if not is_result(photo.parent)]
