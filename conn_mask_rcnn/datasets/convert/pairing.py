"""Matching photos with their masks by name."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from conn_mask_rcnn.datasets.names import (
    NameIndex,
    has_mask_suffix,
    images_by_name,
    without_extension,
)
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.listing import JPEG_SUFFIXES
from conn_mask_rcnn.problems import refuse_if_any


@dataclass(frozen=True)
class Pair:
    """A photo, by its path inside the photo folder, and its mask, or one from each annotator."""

    name: str
    masks: tuple[Path, ...]
    must_be_empty: bool = False


def pair_folders(
    images: Path, masks: Path, *, photo_suffix: str | None = None, skip_unlabelled: bool = False
) -> list[Pair]:
    """Pair every photo under `images` with a mask under `masks`, which may be the same folder."""
    photo_files, mask_files = _photos_and_masks(images, masks)
    if photo_suffix and any(name.lower().endswith(photo_suffix) for name in photo_files):
        photo_files = {n: p for n, p in photo_files.items() if n.lower().endswith(photo_suffix)}
    if not photo_files:
        raise UserError(f"{images}: there are no photos in this folder")
    index = NameIndex(mask_files.items())
    pairs, problems = [], []
    photos_of: dict[Path, list[Path]] = defaultdict(list)
    for name, photo in photo_files.items():
        matches = index.find(name)
        for mask in matches:
            photos_of[mask].append(photo)
        if len(matches) == 1:
            pairs.append(Pair(name, (matches[0],)))
        elif matches:
            problems.append(f"{photo}: has several masks, {' and '.join(map(str, matches))}")
        elif not skip_unlabelled:
            problems.append(f"{photo}: has no mask")
    for mask in mask_files.values():
        if not photos_of[mask]:
            problems.append(f"{mask}: has no photo")
        elif len(photos_of[mask]) > 1:
            problems.append(f"{mask}: fits both {' and '.join(map(str, photos_of[mask]))}")
    refuse_if_any(problems, "unpaired files")
    if not pairs:
        raise UserError(f"{masks}: there are no masks in this folder")
    return pairs


def pair_annotators(folder: Path) -> list[Pair]:
    """Pair each `<name>/src_color/<photo>` under `folder` with all of `<name>/human_seg/*`."""
    photos, paintings = [], defaultdict(list)
    for name, path in images_by_name(folder).items():
        if path.parent.name.lower() == "src_color":
            photos.append(name)
        elif path.parent.name.lower() == "human_seg":
            paintings[path.parents[1]].append(path)
    if not photos:
        raise UserError(f"{folder}: there are no photos in <name>/src_color folders")
    pairs = [Pair(name, tuple(paintings[(folder / name).parents[1]])) for name in photos]
    unlabelled = [f"{folder / pair.name}: has no human_seg" for pair in pairs if not pair.masks]
    refuse_if_any(unlabelled, "unpaired files")
    return pairs


def without_photos(files: dict[str, Path]) -> dict[str, Path]:
    """Drop each JPEG that has a PNG of its name beside it, as that is a photo next to its mask."""
    pngs = {name[: -len(".png")] for name in files if name.lower().endswith(".png")}
    return {
        name: path
        for name, path in files.items()
        if not (path.suffix.lower() in JPEG_SUFFIXES and without_extension(name) in pngs)
    }


def _photos_and_masks(images: Path, masks: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    photo_files, mask_files = images_by_name(images), images_by_name(masks)
    photo_root, mask_root = images.resolve(), masks.resolve()
    if photo_root == mask_root:
        names = {name for name in mask_files if has_mask_suffix(name)}
        names = names or {name for name in mask_files if name.lower().endswith(".png")}
        return (
            {name: path for name, path in photo_files.items() if name not in names},
            {name: path for name, path in mask_files.items() if name in names},
        )
    return _outside(photo_files, photo_root, mask_root), _outside(mask_files, mask_root, photo_root)


def _outside(files: dict[str, Path], root: Path, other: Path) -> dict[str, Path]:
    """Drop the files of `other`, where that is a folder inside `root`."""
    if not other.is_relative_to(root):
        return files
    prefix = f"{other.relative_to(root).as_posix()}/"
    return {name: path for name, path in files.items() if not name.startswith(prefix)}
