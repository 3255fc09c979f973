"""What `connnet predict` is asked for. It is checked before a model is loaded, and carried out."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.inference.subject import NO_INSTANCES
from conn_mask_rcnn.media.listing import is_clip_file, is_image_file
from conn_mask_rcnn.ownership import WrittenFiles
from conn_mask_rcnn.predict.choice import Choice
from conn_mask_rcnn.predict.contents import NO_CANVAS
from conn_mask_rcnn.predict.inputs import Input, Inputs
from conn_mask_rcnn.predict.output_folder import OutputFolder
from conn_mask_rcnn.predict.outputs import (
    CUTOUT_STYLES,
    LOSSY_SUFFIXES,
    OUTPUTS,
    PHOTO_SUFFIXES,
    VIDEO_SUFFIXES,
    Kind,
)
from conn_mask_rcnn.predict.process_group import ProcessGroup
from conn_mask_rcnn.predict.style import Style
from conn_mask_rcnn.predict.summary import Summary
from conn_mask_rcnn.predict.writer import PIPE, Task, Writer

# So many inputs are checked against the folder at a time.
_PLANNED_INPUTS = 4096
# Each of several processes reports after so many, which is what a kill can lose of its work.
_ROUND_SIZES = {"photos": 256, "videos": 1}


@dataclass(frozen=True)
class Request:
    """The command's arguments. `saved` and `suffix` are empty where the user left them open.

    `other_inputs` are files that are read beside the photos, and so must not be replaced.
    """

    patterns: Sequence[str]
    output: Path
    saved: Sequence[str]
    style: Style
    suffix: str = ""
    recursive: bool = False
    overwrite: bool = False
    other_inputs: Sequence[Path] = ()
    choice: Choice = field(default_factory=Choice)

    def run(self, load_predictor: Callable[[], Predictor], group: ProcessGroup) -> list[Summary]:
        """Only the first process has summaries."""
        output = self.output
        is_file = (is_image_file(output) or is_clip_file(output)) and not output.is_dir()
        if is_file or output == PIPE:
            return [] if group.rank else [self._to_file(load_predictor)]
        return self._to_folder(load_predictor, group)

    def _to_file(self, load_predictor: Callable[[], Predictor]) -> Summary:
        source, is_video = self._only_input()
        suffix = self.output.suffix.lower().replace("jpeg", "jpg") or self.suffix or ".png"
        allowed = VIDEO_SUFFIXES if is_video else PHOTO_SUFFIXES
        if PIPE in (source, self.output) and (is_video or suffix in VIDEO_SUFFIXES):
            raise UserError("a video cannot be piped: give it and --output as files")
        if suffix not in allowed:
            raise UserError(f"{source} can be written to a file that ends in {', '.join(allowed)}")
        if self.suffix not in ("", suffix):
            raise UserError(f"--format {self.suffix[1:]} does not fit {self.output}")
        names = self._names(["cutout"], has_videos=is_video)
        if len(names) > 1 or not OUTPUTS[names[0]].is_one_file:
            raise UserError(
                f"{self.output} is one file: for {' and '.join(names)}, give --output a folder"
            )
        kind = Kind(names[0], suffix)
        self._check_quality([kind])
        summary = Summary("videos" if is_video else "photos", [kind], total=1)
        with self._single_file(source, suffix) as path:
            task = Task(source, source, path.parent, {kind: [Path(path.name)]})
            for batch in self._writer(load_predictor()).run([task]):
                for outcome in batch:
                    summary.add(outcome)
            if summary.failures:
                raise UserError(*summary.failures)
        return summary

    @contextmanager
    def _single_file(self, source: Path, suffix: str) -> Iterator[Path]:
        """Yield a scratch path, which then goes to the output file or to standard output."""
        if self.output == PIPE:
            with TemporaryDirectory() as scratch:
                yield (path := Path(scratch, f"result{suffix}"))
                sys.stdout.buffer.write(path.read_bytes())
                sys.stdout.buffer.flush()
            return
        for path in (source, *self.other_inputs):
            if path.exists() and self.output.exists() and path.samefile(self.output):
                raise UserError(f"{path} is an input, and would be replaced: change --output")
        written = WrittenFiles()
        if not self.overwrite:
            written.check(self.output, can_overwrite=True)
        with written.replacing(self.output, overwrite=self.overwrite) as path:
            yield path

    def _to_folder(
        self, load_predictor: Callable[[], Predictor], group: ProcessGroup
    ) -> list[Summary]:
        if str(PIPE) in self.patterns:
            raise UserError("standard input has no name: give --output a file, as in cut.png, or -")
        inputs = Inputs(self.patterns, self.output, recursive=self.recursive)
        names = self._names(["map", "mask"], has_videos=bool(inputs.videos))
        fitting = inputs.videos if self.suffix in VIDEO_SUFFIXES else inputs.has_photos
        if self.suffix and not fitting:
            raise UserError(f"--format {self.suffix[1:]} fits none of the inputs")
        self._check_quality(self._photo_kinds(names, inputs))
        writer = self._writer(load_predictor())
        video_kinds = [Kind(name, self._video_suffix(name)) for name in names]
        if not writer.predictor.model.kind.finds_instances:
            if lacking := [name for name in names if OUTPUTS[name].is_per_instance]:
                raise UserError(
                    f"{lacking[0]} needs a model that finds them: add --model instances"
                )
        elif not self.saved:
            names.insert(0, "instances")
        if group.rank:
            while (tasks := group.deal()) is not None:
                group.collect(writer.run(tasks))
            return []
        kinds = self._photo_kinds(names, inputs)
        photos, videos = Summary("photos", kinds), Summary("videos", video_kinds)
        with OutputFolder.open(self.output, writer, kinds, overwrite=self.overwrite) as folder:
            self._fill(folder, inputs.photos(), photos, writer, group)
            self._fill(folder, inputs.videos, videos, writer, group)
            if mixed := folder.mixed(kinds):
                photos.notes.append(
                    f"in {', '.join(mixed)}, other photos have the results of another model or "
                    "threshold. `connnet evaluate` does not score such a mixture"
                )
        group.deal(None)
        photos.notes += inputs.notes()
        return [summary for summary in (photos, videos) if summary.total]

    def _writer(self, predictor: Predictor) -> Writer:
        if self.choice and not predictor.model.kind.finds_instances:
            raise UserError(NO_INSTANCES)
        return Writer(predictor, self.style, self.choice)

    def _check_quality(self, kinds: Sequence[Kind]) -> None:
        if self.style.quality is not None and not any(k.suffix in LOSSY_SUFFIXES for k in kinds):
            raise UserError("--quality is for JPEG and WebP, and no result is one: see --format")

    def _fill(
        self,
        folder: OutputFolder,
        inputs: Iterable[Input],
        summary: Summary,
        writer: Writer,
        group: ProcessGroup,
    ) -> None:
        """Make the results that these photos or videos lack, and count them in `summary`."""
        step = _ROUND_SIZES[summary.unit] * group.size
        with tqdm(unit=f" {summary.unit}", disable=None, delay=1) as progress:
            for chunk in _chunks(inputs):
                self._protect([*chunk.values(), *self.other_inputs], summary.kinds)
                tasks = folder.plan(chunk, summary.kinds)
                summary.total += len(chunk)
                summary.skipped += len(chunk) - len(tasks)
                progress.total = summary.total - summary.skipped
                for start in range(0, len(tasks), step):
                    own = group.deal(tasks[start : start + step]) or []
                    for batch in group.collect(writer.run(own)):
                        folder.place(batch)
                        for outcome in batch:
                            summary.add(outcome)
                        progress.update(len(batch))

    def _protect(self, inputs: Iterable[Path], kinds: Sequence[Kind]) -> None:
        """Even an earlier result is not replaced while it is an input."""
        names = (name for kind in kinds for name in kind.output.folders)
        folders = tuple(os.path.realpath(self.output / name) + os.sep for name in names)
        for path in inputs:
            if os.path.realpath(path).startswith(folders):
                raise UserError(
                    f"{path} is an input, and lies where the results would go: change --output"
                )

    def _only_input(self) -> tuple[Path, bool]:
        """The one input, and whether it is a video."""
        if list(self.patterns) == [str(PIPE)]:
            return PIPE, False
        if len(self.patterns) == 1:
            inputs = Inputs(self.patterns, self.output, recursive=self.recursive)
            if len(found := [*islice(inputs.photos(), 2), *inputs.videos]) == 1:
                return found[0].path, bool(inputs.videos)
        raise UserError(
            f"{self.output} holds one result: for several inputs, give --output a folder"
        )

    def _names(self, defaults: list[str], *, has_videos: bool) -> list[str]:
        """The outputs to write, in the table's order. A style that none has adds the cut-out."""
        names = set(self.saved or defaults)
        style = self.style.given(CUTOUT_STYLES)
        if not all(any(option in OUTPUTS[name].styles for name in names) for option in style):
            names.add("cutout")
        if "thumbnail" in names and "canvas" not in style:
            raise UserError(NO_CANVAS)
        if has_videos and style.keys() & {"margin", "canvas"}:
            raise UserError(
                "the frames of a video keep their size, so --crop and --canvas are only for photos"
            )
        if has_videos and (others := sorted(n for n in names if not OUTPUTS[n].in_video)):
            raise UserError(
                f"--save {others[0]} is only for photos. `Predictor.video` gives a video's"
            )
        return [name for name in OUTPUTS if name in names]

    def _photo_kinds(self, names: Sequence[str], inputs: Inputs) -> list[Kind]:
        if not inputs.has_photos:
            return []
        formats = ((name, OUTPUTS[name].suffixes) for name in names)
        return [Kind(name, self.suffix if self.suffix in its else its[0]) for name, its in formats]

    def _video_suffix(self, name: str) -> str:
        if self.suffix in VIDEO_SUFFIXES:
            return self.suffix
        is_transparent = OUTPUTS[name].is_cut_out and self.style.background is None
        return ".webm" if is_transparent else ".mp4"


def _chunks(inputs: Iterable[Input]) -> Iterator[dict[Path, Path]]:
    """Paths by their names. Neighbours that share a stem are named together."""
    chunk: dict[Path, Path] = {}
    for _, namesakes in groupby(inputs, lambda each: each.name.stem):
        chunk |= {each.name: each.path for each in namesakes}
        if len(chunk) >= _PLANNED_INPUTS:
            yield chunk
            chunk = {}
    if chunk:
        yield chunk
