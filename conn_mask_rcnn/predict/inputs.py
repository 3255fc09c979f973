"""The photos and videos that the arguments of `connnet predict` name."""

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from conn_mask_rcnn.datasets.coco import IMAGE_LIST
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.outputs import relative_names
from conn_mask_rcnn.media.listing import (
    UNREAD,
    UNREAD_SUFFIXES,
    Mentions,
    is_clip_file,
    is_image_file,
    list_files,
)
from conn_mask_rcnn.ownership import RECORD_FILE
from conn_mask_rcnn.predict.outputs import OUTPUTS


class Input(NamedTuple):
    path: Path
    name: Path  # under the output folder


class Inputs:
    """Folders are read as their photos are asked for, so a huge one starts at once."""

    def __init__(self, patterns: Sequence[str], output: Path, *, recursive: bool = False) -> None:
        """Refuses a pattern that names nothing."""
        self._recursive = recursive
        self._unread = Mentions(UNREAD)
        self._unnamed = Mentions("videos left out, as they must be named, as in 'folder/*.mp4'")
        # What an earlier run wrote, and what this one will, is no input unless it is asked for.
        has_results = (output / IMAGE_LIST).exists() or (output / RECORD_FILE).exists()
        folders = (output / name for each in OUTPUTS.values() for name in each.folders)
        results = [os.path.realpath(f) for f in folders if has_results or not f.exists()]
        self._holds_results = lru_cache(64)(
            lambda folder: any(map(Path(os.path.realpath(folder)).is_relative_to, results))
        )
        sources: list[tuple[Path, Iterator[Path]]] = []
        videos: list[Path] = []
        for pattern in patterns:
            matches = _expand(pattern)
            if is_clip_file(pattern) and (found := [m for m in matches if not m.is_dir()]):
                videos += found
                continue
            files = set(self._photos_among((m for m in matches if not m.is_dir()), pattern))
            own = [match for match in matches if match in files or match.is_dir()]
            walks = [self._walk(match, pattern) for match in own]
            if not (walks := _from_first_photo(walks)):
                raise self._nothing_in(pattern, matches)
            sources += zip(own, walks, strict=True)
        # Names start at a folder that was given, and not at the deepest one.
        anchors = [path / "_" if path.is_dir() else path for path, _ in sources]
        names = _short_names([*anchors, *videos], may_shorten=len(patterns) > 1)
        self._sources = list(zip(sources, names, strict=False))
        self.videos = [
            Input(path, name)
            for name, path in dict(zip(names[len(anchors) :], videos, strict=True)).items()
        ]

    @property
    def has_photos(self) -> bool:
        return bool(self._sources)

    def photos(self) -> Iterator[Input]:
        """It can be gone through once. A photo that is named twice comes twice."""
        for (source, walk), name in self._sources:
            depth = len(source.parts)
            for path in walk:
                inside = path.parts[depth:]
                yield Input(path, name.parent.joinpath(*inside) if inside else name)

    def notes(self) -> list[str]:
        """On the files that have been passed over so far."""
        return self._unread.notes() + self._unnamed.notes()

    def _walk(self, source: Path, pattern: str) -> Iterator[Path]:
        if source.is_dir():
            return self._photos_among(list_files(source, self._recursive), pattern)
        return iter([source])

    def _photos_among(self, files: Iterable[Path], pattern: str) -> Iterator[Path]:
        wants_results = self._holds_results(Path(pattern))
        for file in files:
            if not wants_results and self._holds_results(file.parent):
                continue
            if is_image_file(file) or file == Path(pattern):
                yield file
            elif is_clip_file(file):
                self._unnamed.add(file)
            elif file.suffix.lower() in UNREAD_SUFFIXES:
                self._unread.add(file)

    def _nothing_in(self, pattern: str, matches: list[Path]) -> UserError:
        causes = ["no images there" if matches else "no such file", *self.notes()]
        if Path(pattern).is_dir() and not self._recursive:
            causes.append("--recursive looks in its subfolders")
        return UserError(f"{pattern}: {'; '.join(causes)}")


def _expand(pattern: str) -> list[Path]:
    matches = [pattern] if os.path.lexists(pattern) else glob.glob(pattern, recursive=True)  # noqa: PTH207
    return list(map(Path, sorted(matches)))


def _from_first_photo(walks: list[Iterator[Path]]) -> list[Iterator[Path]]:
    """The same walks, or none if they hold no photo."""
    for index, walk in enumerate(walks):
        if (first := next(walk, None)) is not None:
            return [*walks[:index], chain([first], walk), *walks[index + 1 :]]
    return []


def _short_names(paths: list[Path], *, may_shorten: bool) -> list[Path]:
    """Each path from the deepest folder that holds them all.

    Where that lies outside the working folder, the paths are unrelated. Each branch of them then
    starts at its own deepest folder, or as far up as tells it from the others.
    """
    names = relative_names(paths)
    root = Path(os.path.abspath(paths[0])).parents[len(names[0].parts) - 1]  # noqa: PTH100
    if not may_shorten or (root.is_relative_to(Path.cwd()) and root != Path(root.anchor)):
        return names
    branches = defaultdict(list)
    for name in names:
        branches[name.parts[0]].append(name.parent)
    trunks = {top: Path(os.path.commonpath(folders)).parts for top, folders in branches.items()}
    starts = {top: max(0, len(trunk) - 1) for top, trunk in trunks.items()}
    while True:
        firsts = {top: (trunks[top] or (top,))[start].casefold() for top, start in starts.items()}
        uses = Counter(firsts.values())
        if not (
            clashes := [top for top, first in firsts.items() if uses[first] > 1 and starts[top]]
        ):
            return [Path(*name.parts[starts[name.parts[0]] :]) for name in names]
        starts |= {top: starts[top] - 1 for top in clashes}
