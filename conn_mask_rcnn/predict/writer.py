"""From a photo or a video to its files, which lie in a scratch folder until they are recorded."""

import errno
import os
import sys
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from fractions import Fraction
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from conn_mask_rcnn.config.kinds import max_instances
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.inference import Prediction, Predictor
from conn_mask_rcnn.inference.batching import is_giant
from conn_mask_rcnn.inference.confidence import DOUBTFUL
from conn_mask_rcnn.media.encoding import write_picture
from conn_mask_rcnn.media.images import ImageSource
from conn_mask_rcnn.memory import return_freed_memory
from conn_mask_rcnn.ownership import digest_of, fingerprint
from conn_mask_rcnn.parallel import worker_pool
from conn_mask_rcnn.predict import contents
from conn_mask_rcnn.predict.choice import Choice
from conn_mask_rcnn.predict.ledger import Result
from conn_mask_rcnn.predict.outputs import LOSSY_SUFFIXES, VIDEO_SUFFIXES, Kind
from conn_mask_rcnn.predict.style import Style

PIPE = Path("-")

# Those that cost one photo. A full disk or a read-only folder would fail every other too.
NAME_ERRORS = errno.ENAMETOOLONG, errno.EINVAL, errno.EISDIR, errno.EEXIST


class Task(NamedTuple):
    """A photo or a video, and the files that it still needs, by their paths inside `scratch`."""

    path: Path
    name: Path
    scratch: Path
    files: dict[Kind, list[Path]]


@dataclass
class Outcome:
    """What the folder's record and the summary need to know of a task."""

    task: Task
    failure: str = ""
    digest: str = ""  # of the photo or video
    size: tuple[int, ...] = (0, 0)  # a photo's height and width
    contents: dict[Kind, str] = field(default_factory=dict)  # as `Result` has them
    written: dict[Path, str] = field(default_factory=dict)  # each file, with its fingerprint
    is_empty: bool = True
    confidence: float | None = None  # of a photo
    remarks: list[str] = field(default_factory=list)  # each leads a note that names the file
    notes: list[str] = field(default_factory=list)

    @property
    def is_doubtful(self) -> bool:
        return self.confidence is not None and self.confidence < DOUBTFUL


@dataclass(frozen=True)
class Writer:
    predictor: Predictor
    style: Style
    choice: Choice = field(default_factory=Choice)

    def describe(self, kind: Kind) -> Result:
        """The model that makes this kind of result, and all else that decides its content."""
        predictor, model = self.predictor, self.predictor.model.label
        if "mask" in kind.output.thresholds:
            model += f", mask threshold {predictor.mask_threshold}"
        if "score" in kind.output.thresholds and predictor.model.kind.finds_instances:
            model += f", score threshold {predictor.score_threshold}"
        # In a large photo, the thresholds decide which outlines the matte refines.
        settings = predictor.mask_threshold, predictor.score_threshold, predictor.refine_edges
        look = self.style.given(kind.output.styles) or None
        recipe = f"{model} {settings} {predictor.eager} {look} {version('conn_mask_rcnn')}"
        if self.style.quality is not None and kind.suffix in LOSSY_SUFFIXES:
            recipe += f" quality {self.style.quality}"
        if self.choice:
            model, recipe = f"{model}, chosen objects", f"{recipe} {self.choice}"
        return Result(model, recipe)

    def run(self, tasks: list[Task]) -> Iterator[list[Outcome]]:
        """The tasks are all photos or all videos. A bad one does not stop the others."""
        kinds = {kind for task in tasks for kind in task.files}
        if any(kind.suffix in VIDEO_SUFFIXES for kind in kinds):
            yield from ([self._attempt(task)] for task in tasks)
            return
        only_cutouts = all(kind.output.is_cut_out for kind in kinds)
        predictor = self.predictor.for_cutouts() if only_cutouts else self.predictor
        waiting = iter(tasks)
        writing: list[Future[Outcome]] = []
        with worker_pool(self.predictor.threads) as pool:
            # One batch is written while the model works on the next.
            for batch in predictor.working_batches(_opened(task.path) for task in tasks):
                yield [future.result() for future in writing]
                writing = [pool.submit(self._attempt, next(waiting), found) for found in batch]
                if _is_giant(batch[0]):
                    batch.clear()  # it must be gone before the next is decoded
                    yield [writing.pop().result()]
                    return_freed_memory()
            yield [future.result() for future in writing]

    def _attempt(self, task: Task, found: Prediction | UserError | None = None) -> Outcome:
        """`found` is the predictor's answer for a photo, and None for a video."""
        if isinstance(found, UserError):
            return Outcome(task, str(found))
        outcome = Outcome(task, digest=digest_of(task.path) if task.path.is_file() else "")
        texts: dict[Kind, str] = {}
        try:
            if found is None:
                self._write_video(task, outcome)
            else:
                texts = self._write_photo(task, self.choice.apply(found), outcome)
        except UserError as error:
            cause = str(error).replace(f"{task.scratch}{os.sep}", "")
            is_named = found is None and task.path.name in cause
            return Outcome(task, cause if is_named else f"{task.path}: {cause}")
        except OSError as error:
            if error.errno not in NAME_ERRORS:
                raise
            return Outcome(task, f"{task.path}: cannot write its result: {error.strerror}")
        for kind, files in task.files.items():
            digests = [outcome.written[file] for file in files if file in outcome.written]
            outcome.contents[kind] = " ".join(digests)
            if kind in texts:
                outcome.contents[kind] += f"\n{texts[kind]}"
        return outcome

    def _make(self, kind: Kind, found: Prediction, *, in_place: bool = False) -> Generator[Any]:
        style = self.style.for_format(kind.suffix)
        make = getattr(contents, kind.output.make)
        return make(found, contents.Context(self.predictor.model, style, in_place))

    def _write_photo(self, task: Task, found: Prediction, outcome: Outcome) -> dict[Kind, str]:
        """Returns the texts that the record is to keep."""
        photo, texts = found.subject.photo, {}
        for kind, files in task.files.items():
            made = self._make(kind, found, in_place=kind == list(task.files)[-1])
            if kind.output.keeps_text:
                texts[kind] = next(made)
            for file in files:
                if (content := next(made, None)) is None:
                    break
                if isinstance(content, np.ndarray):
                    profile = photo.profile if kind.output.shows_photo else None
                    write_picture(
                        task.scratch / file, content, profile, photo.dpi, self.style.quality
                    )
                else:
                    write_atomically(task.scratch / file, content, durable=False)
                del content  # before the next is made
                outcome.written[file] = fingerprint(task.scratch / file)
            made.close()
            if _is_giant(found):
                return_freed_memory()  # that of the encoder
        outcome.size, outcome.is_empty = photo.pixels.shape[:2], contents.is_empty(found)
        outcome.confidence = found.confidence
        if outcome.is_empty:
            outcome.remarks.append("nothing was found in")
        elif outcome.is_doubtful:
            outcome.remarks.append("check the doubtful results of")
        if photo.has_more_frames:
            outcome.remarks.append("only the first page or frame was read of")
        if len(found.subject.labels or ()) >= (limit := max_instances(self.predictor.model.cfg)):
            outcome.remarks.append(f"more objects than the model's limit of {limit} may be in")
        return texts

    def _write_video(self, task: Task, outcome: Outcome) -> None:
        from conn_mask_rcnn.media.video import read_frames
        from conn_mask_rcnn.media.video_writer import write_clip

        # The model reads some frames ahead. Only their timing waits for its answer.
        timings: deque[tuple[Fraction, Fraction]] = deque()

        def pictures() -> Iterator[ImageSource]:
            for frame in read_frames(task.path):
                timings.append((frame.time, frame.duration))
                yield frame.picture

        frames = empty_frames = 0
        with ExitStack() as stack:
            clips = {
                kind: stack.enter_context(
                    write_clip(task.scratch / file, task.path, self.predictor.threads)
                )
                for kind, [file] in task.files.items()
            }
            answers = self.choice.follow(self.predictor.video(pictures()))
            for found in tqdm(answers, task.path.name, unit="frame", disable=None):
                frames += 1
                empty_frames += contents.is_empty(found)
                timing = timings.popleft()
                for kind, clip in clips.items():
                    clip.add(next(self._make(kind, found)), *timing)
        outcome.is_empty = empty_frames == frames
        if empty_frames:
            missing = "the chosen objects were not found" if self.choice else "nothing was found"
            outcome.notes.append(f"{missing} in {empty_frames} of {frames} frames of {task.path}")
        for kind, [file] in task.files.items():
            outcome.written[file] = fingerprint(task.scratch / file)
            outcome.notes += [note for note in clips[kind].notes if note not in outcome.notes]


def _opened(photo: Path) -> ImageSource:
    """A photo's header is read before the rest, which a pipe such as `<(curl ...)` cannot do."""
    if photo == PIPE:
        return sys.stdin.buffer
    return photo.read_bytes() if photo.is_fifo() else photo


def _is_giant(found: Prediction | UserError) -> bool:
    return isinstance(found, Prediction) and is_giant(found.subject.photo.pixels.size // 3)
