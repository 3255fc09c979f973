"""What `connnet predict` is asked for, checked before a model is loaded, and carried out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.media.listing import is_clip_file, is_image_file
from conn_mask_rcnn.predict.inputs import Inputs
from conn_mask_rcnn.predict.ledger import INSTANCE_CUTOUTS, INSTANCES
from conn_mask_rcnn.predict.photos import PhotoJob
from conn_mask_rcnn.predict.pictures import CUTOUT_KINDS, Style
from conn_mask_rcnn.predict.process_group import Team
from conn_mask_rcnn.predict.single import PIPE, check_target, predict_one
from conn_mask_rcnn.predict.summary import Summary

_PHOTO_SUFFIXES = (".png", ".webp", ".jpg", ".jpeg")
_CLIP_SUFFIXES = (".mp4", ".mov", ".webm", ".mkv")
_SINGLE_KINDS = ("map", "mask", "cutout", "overlay")

# A summary, and the kinds of result that it is about.
Report = tuple[Summary, Sequence[str]]


@dataclass(frozen=True)
class Request:
    """`kinds` and `suffix` are empty where the user left them open."""

    patterns: Sequence[str]
    output: Path
    kinds: Sequence[str]
    style: Style
    suffix: str = ""
    recursive: bool = False
    overwrite: bool = False

    def run(self, load_predictor: Callable[[], Predictor], team: Team) -> list[Report]:
        """The reports of this process. Only the first has one on photos."""
        output = self.output
        is_file = (is_image_file(output) or is_clip_file(output)) and not output.is_dir()
        if is_file or output == PIPE:
            return [] if team.rank else [self._to_file(load_predictor)]
        if str(PIPE) in self.patterns:
            raise UserError("standard input has no name: give --output a file, as in cut.png, or -")
        return self._to_folder(load_predictor, team)

    def _to_file(self, load_predictor: Callable[[], Predictor]) -> Report:
        source, is_clip = self._only_input()
        suffix = self.output.suffix.lower() or self.suffix or ".png"
        allowed = _CLIP_SUFFIXES if is_clip else _PHOTO_SUFFIXES
        if PIPE in (source, self.output) and (is_clip or suffix in _CLIP_SUFFIXES):
            raise UserError("a video cannot be piped: give it and --output as files")
        if suffix not in allowed:
            raise UserError(f"{source} can be written to a file that ends in {', '.join(allowed)}")
        if self.suffix and self.suffix != suffix.replace("jpeg", "jpg"):
            raise UserError(f"--format {self.suffix[1:]} does not fit {self.output}")
        kinds = self._with_cutout(self.kinds or ["cutout"])
        if len(kinds) > 1 or kinds[0] not in _SINGLE_KINDS:
            raise UserError(
                f"{self.output} holds one of {', '.join(_SINGLE_KINDS)}: "
                f"for {' and '.join(kinds)}, give --output a folder"
            )
        if is_clip:
            from conn_mask_rcnn.predict.videos import ClipJob

            self._check_clip_options(kinds)
            job = ClipJob(load_predictor(), self.style, self.overwrite, is_named=True)
            return job.run([(source, {kinds[0]: self.output})]), kinds
        check_target(source, self.output, overwrite=self.overwrite)
        return predict_one(
            load_predictor(), source, self.output, kinds[0], self.style, suffix
        ), kinds

    def _to_folder(self, load_predictor: Callable[[], Predictor], team: Team) -> list[Report]:
        inputs = Inputs(self.patterns, self.output, recursive=self.recursive)
        kinds = self._with_cutout(self.kinds or ["map", "mask"])
        if self.suffix and not (
            inputs.clips if self.suffix in _CLIP_SUFFIXES else inputs.has_photos
        ):
            raise UserError(f"--format {self.suffix[1:]} fits none of the inputs")
        if inputs.clips:
            from conn_mask_rcnn.predict.videos import ClipJob, orders_in_folder

            self._check_clip_options(kinds)
        predictor = load_predictor()
        reports: list[Report] = []
        finds_instances = predictor.model.kind.finds_instances
        if INSTANCE_CUTOUTS in kinds and not finds_instances:
            raise UserError(
                f"{INSTANCE_CUTOUTS} needs a model that finds them: add --model instances"
            )
        if inputs.has_photos:
            photo_kinds = kinds + [INSTANCES] * (finds_instances and not self.kinds)
            suffix = self.suffix if self.suffix in _PHOTO_SUFFIXES else ".png"
            job = PhotoJob(predictor, self.output, photo_kinds, self.style, suffix)
            if team.rank:
                job.follow(team)
            else:
                summary = job.lead(inputs.photos(), team, overwrite=self.overwrite)
                summary.notes[:0] = inputs.notes()
                reports.append((summary, photo_kinds))
        if inputs.clips:
            suffix = self.suffix if self.suffix in _CLIP_SUFFIXES else ""
            orders = orders_in_folder(inputs.clips, self.output, kinds, self.style, suffix)
            if own := orders[team.rank :: team.size]:
                reports.append((ClipJob(predictor, self.style, self.overwrite).run(own), kinds))
        return reports

    def _only_input(self) -> tuple[Path, bool]:
        """It, and whether it is a video."""
        if list(self.patterns) == [str(PIPE)]:
            return PIPE, False
        if len(self.patterns) == 1:
            inputs = Inputs(self.patterns, self.output, recursive=self.recursive)
            if len(found := [*islice(inputs.photos(), 2), *inputs.clips]) == 1:
                return found[0].path, bool(inputs.clips)
        raise UserError(
            f"{self.output} holds one result: for several inputs, give --output a folder"
        )

    def _with_cutout(self, kinds: Sequence[str]) -> list[str]:
        """A background or a crop asks for a cut-out."""
        is_styled = self.style.background is not None or self.style.margin is not None
        lacks_one = is_styled and not set(kinds) & set(CUTOUT_KINDS)
        return list(dict.fromkeys([*kinds, *["cutout"] * lacks_one]))

    def _check_clip_options(self, kinds: Sequence[str]) -> None:
        if self.style.margin is not None:
            raise UserError("the frames of a video have one size, so --crop is only for photos")
        if others := [kind for kind in kinds if kind not in _SINGLE_KINDS]:
            raise UserError(
                f"--save {others[0]} is only for photos. `Predictor.video` gives a video's"
            )
