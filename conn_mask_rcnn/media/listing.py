"""Which files of a folder are images."""

import os
from collections.abc import Iterator
from pathlib import Path

from conn_mask_rcnn.errors import UserError

JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".jpe"})
IMAGE_SUFFIXES = JPEG_SUFFIXES.union(
    (".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".hif"),
    (".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga"),
)
# Pillow would open some of these, and give the small preview inside for the picture.
UNREAD_SUFFIXES = frozenset().union(
    (".dng", ".raw", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef"),
    (".srw", ".jxl", ".jxr", ".psd", ".xcf", ".svg", ".exr", ".hdr", ".dcm", ".ico", ".mpo"),
)
CLIP_SUFFIXES = frozenset().union(
    (".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".mpg", ".mpeg", ".mts", ".m2ts", ".3gp"),
    (".wmv", ".flv", ".ogv", ".mxf", ".ts", ".vob"),
)
UNREAD = "pictures left out, as their format is not read"
_MAX_NAMED = 10


def is_image_file(path: str | os.PathLike[str]) -> bool:
    """Whether the name is an image's. Hidden files, such as macOS's `._a.jpg`, are not."""
    path = Path(path)
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_junk(path.name)


def is_clip_file(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in CLIP_SUFFIXES


def is_junk(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or left behind by an archiver or a NAS."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def list_files(folder: Path, recursive: bool = False) -> Iterator[Path]:
    """The files in `folder`, sorted, without hidden files and folders."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    names, subfolders = [], set()  # names alone, as a folder may hold millions
    for entry in os.scandir(folder):
        if not is_junk(entry.name):
            names.append(entry.name)
            # The entry's own test raises for a link to itself.
            if (folder / entry.name).is_dir() if entry.is_symlink() else entry.is_dir():
                subfolders.add(entry.name)
    names.sort()
    for name in names:
        path = folder / name
        if name not in subfolders:
            yield path
        elif recursive and not _links_to_ancestor(path):
            yield from list_files(path, recursive=True)


def list_images(folder: Path, recursive: bool = False) -> list[Path]:
    return list(filter(is_image_file, list_files(folder, recursive)))


def unread_pictures(files: list[Path]) -> list[str]:
    """A note that names those of `files` that are pictures in a format that is not read."""
    unread = [path for path in files if path.suffix.lower() in UNREAD_SUFFIXES]
    return naming(UNREAD, unread)


class Mentions:
    """Files that a note is about. It names the first few, and counts the rest."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._named: list[Path] = []
        self._count = 0

    def add(self, *paths: Path) -> None:
        self._named += paths[: _MAX_NAMED - len(self._named)]
        self._count += len(paths)

    def notes(self) -> list[str]:
        """The note, or none if there are no files."""
        more = f" and {self._count - _MAX_NAMED:,} more" if self._count > _MAX_NAMED else ""
        return [f"{self._what}: {', '.join(map(str, self._named))}{more}"] if self._count else []


def naming(what: str, paths: list[Path]) -> list[str]:
    """A note about these files, or none if there are none."""
    mentions = Mentions(what)
    mentions.add(*paths)
    return mentions.notes()


def _links_to_ancestor(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(up) for up in folder.absolute().parents)
