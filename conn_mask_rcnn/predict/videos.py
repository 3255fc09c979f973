"""Predicting for videos. A result says in its own comment what it was made from."""

import hashlib
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from tqdm import tqdm

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.media.video import read_frames
from conn_mask_rcnn.media.video_writer import read_comment, write_clip
from conn_mask_rcnn.ownership import PRODUCER, digest_of, is_sealed, not_ours, seal
from conn_mask_rcnn.predict.inputs import Input
from conn_mask_rcnn.predict.pictures import Style, describe, draw, is_empty
from conn_mask_rcnn.predict.summary import Summary

# A video, and the file of each kind of its results.
Order = tuple[Path, Mapping[str, Path]]


def orders_in_folder(
    clips: Sequence[Input], output: Path, kinds: Sequence[str], style: Style, suffix: str
) -> list[Order]:
    """By default as MP4, and as WebM for a cut-out that needs transparency."""
    stems = Counter(clip.name.with_suffix("") for clip in clips)

    def target(name: Path, kind: str) -> Path:
        usual = ".webm" if kind == "cutout" and style.background is None else ".mp4"
        stem = name.with_suffix("") if stems[name.with_suffix("")] == 1 else name
        return output / kind / f"{stem}{suffix or usual}"

    return [(clip.path, {kind: target(clip.name, kind) for kind in kinds}) for clip in clips]


@dataclass(frozen=True)
class ClipJob:
    """`is_named` says that the user chose the file, so that it may hold another video's result."""

    predictor: Predictor
    style: Style
    overwrite: bool = False
    is_named: bool = False

    def run(self, orders: Sequence[Order]) -> Summary:
        summary = Summary("videos", len(orders))
        for source, targets in orders:
            try:
                if comments := self._plan(source, targets):
                    summary.empty += not self._write(source, targets, comments)
                else:
                    summary.skipped += 1
            except UserError as error:
                summary.failures.append(str(error))
        return summary

    def _plan(self, source: Path, targets: Mapping[str, Path]) -> dict[str, str]:
        """The comment of each kind of result that is still to be made."""
        origin, comments = f"{PRODUCER} {digest_of(source)[:16]}", {}
        for kind, path in targets.items():
            recipe = describe(kind, self.predictor, self.style).recipe
            comment = f"{origin} {hashlib.sha256(f'{kind} {recipe}'.encode()).hexdigest()[:16]}"
            if path.exists():
                stored = read_comment(path)
                if path.samefile(source):
                    raise UserError(f"{source} is an input, and lies where its result would go")
                if stored == comment and not self.overwrite:
                    continue
                self._check_replaceable(path, stored, source, origin)
            comments[kind] = comment
        return comments

    def _check_replaceable(self, path: Path, stored: str, source: Path, origin: str) -> None:
        is_result = stored.startswith(PRODUCER)
        if not (is_result or self.is_named):
            raise not_ours(path, "--output")
        if self.overwrite:
            return
        if not (is_result and is_sealed(path)):
            raise UserError(f"{not_ours(path, '--output')}, or add --overwrite")
        if not (stored.startswith(origin) or self.is_named):
            raise UserError(
                f"{path} is the result of another video than {source}. "
                "Choose another --output, or add --overwrite"
            )

    def _write(self, source: Path, targets: Mapping[str, Path], comments: dict[str, str]) -> bool:
        """Returns whether anything was found."""
        timings: deque[tuple[Fraction, Fraction]] = deque()

        def frames() -> Iterator[np.ndarray]:
            for frame in read_frames(source):
                timings.append((frame.time, frame.duration))
                yield frame.pixels

        has_found, threads = False, self.predictor.threads
        with ExitStack() as files:
            writers = {
                kind: files.enter_context(write_clip(targets[kind], source, comment, threads))
                for kind, comment in comments.items()
            }
            for found in tqdm(
                self.predictor.video(frames()), source.name, unit="frame", disable=None
            ):
                timing, has_found = timings.popleft(), has_found or not is_empty(found)
                for kind, writer in writers.items():
                    style = self.style.for_format(targets[kind].suffix)
                    writer.add(draw(kind, found, style), *timing)
        for kind in comments:
            seal(targets[kind])
        return has_found
