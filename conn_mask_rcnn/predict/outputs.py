"""The table of what `--save` can write. A new kind is an entry here and its function in `contents`.

`--help` reads the table, so it names the functions and imports no heavy library.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

PHOTO_SUFFIXES = (".png", ".webp", ".jpg")
VIDEO_SUFFIXES = (".mp4", ".mov", ".webm", ".mkv")
LOSSY_SUFFIXES = (".webp", ".jpg")
CUTOUT_STYLES = ("background", "margin", "canvas")
_MAX_INSTANCES = 254
# A plus stands for a slash, and the escapes keep different names apart.
_FLATTENING = str.maketrans({"/": "+", "+": "%2B", "%": "%25"})


@dataclass(frozen=True)
class Output:
    """One kind of result.

    Attributes:
        about: what `--help` says that it is.
        make: the function that yields a picture, text or bytes for each of `files`, or for as
            many as the photo has.
        keeps_text: before those, `make` yields a text that the folder's record keeps for `gather`.
        files: a photo's files in the output folder. One with `{n}` stands for each instance's.
            `{flat}` is the stem with its subfolders, for readers that look into none.
        gather: files for the whole folder, each with the function in `gathering` that yields its
            text piece by piece, or its picture.
        suffixes: those that `--format` may choose for a photo. The first is the default.
        in_video: a video can have it too.
        thresholds: those that decide it. Results that differ in them are not scored together.
        shows_photo: it has the photo's own pixels, and so its colour profile.
        styles: the fields of `Style` that shape it. `quality` is for every picture that is lossy.
    """

    about: str
    make: str
    files: tuple[str, ...] = ()
    keeps_text: bool = False
    gather: tuple[tuple[str, str], ...] = ()
    suffixes: tuple[str, ...] = (".png",)
    in_video: bool = False
    thresholds: tuple[str, ...] = ("mask", "score")
    shows_photo: bool = False
    styles: tuple[str, ...] = ()

    @property
    def is_per_instance(self) -> bool:
        return any("{n}" in file for file in self.files)

    @property
    def is_cut_out(self) -> bool:
        return "background" in self.styles

    @property
    def is_one_file(self) -> bool:
        return len(self.files) == 1 and not (self.is_per_instance or self.gather)

    @property
    def folders(self) -> set[str]:
        return {file.partition("/")[0] for file in self.files}


# They are made in this order, and the last may draw on the photo itself to save memory.
OUTPUTS = {
    "instances": Output(
        "COCO results",
        "coco_results",
        keeps_text=True,
        gather=(("instances.json", "coco_result_list"),),
    ),
    "coco": Output(
        "a COCO dataset, with the photos",
        "coco_example",
        ("coco/images/train/{flat}{suffix}",),
        keeps_text=True,
        gather=(("coco/annotations/instances_train.json", "coco_dataset"),),
        suffixes=(".jpg",),
        shows_photo=True,
    ),
    "yolo": Output(
        "an Ultralytics dataset, with the photos",
        "yolo_example",
        ("yolo/images/train/{flat}{suffix}", "yolo/labels/train/{flat}.txt"),
        gather=(("yolo/data.yaml", "yolo_description"),),
        suffixes=(".jpg",),
        shows_photo=True,
    ),
    "review": Output(
        "overlays of the empty and doubtful results, with a contact sheet",
        "review",
        ("review/photos/{stem}{suffix}",),
        keeps_text=True,
        gather=(("review/sheet.jpg", "review_sheet"),),
        suffixes=(".jpg",),
        shows_photo=True,
    ),
    "map": Output(
        "the saliency", "saliency_map", ("map/{stem}{suffix}",), in_video=True, thresholds=()
    ),
    "mask": Output(
        "black or white", "mask", ("mask/{stem}{suffix}",), in_video=True, thresholds=("mask",)
    ),
    "instance-cutouts": Output(
        "a cut-out of each instance",
        "instance_cutouts",
        ("instance-cutouts/{stem}-{n}{suffix}",),
        suffixes=PHOTO_SUFFIXES,
        shows_photo=True,
        styles=CUTOUT_STYLES,
    ),
    "thumbnail": Output(
        "the photo, cropped to --canvas around the subject",
        "thumbnail",
        ("thumbnail/{stem}{suffix}",),
        suffixes=PHOTO_SUFFIXES,
        shows_photo=True,
        styles=("margin", "canvas"),
    ),
    "cutout": Output(
        "the subject with soft edges",
        "cutout",
        ("cutout/{stem}{suffix}",),
        suffixes=PHOTO_SUFFIXES,
        in_video=True,
        shows_photo=True,
        styles=CUTOUT_STYLES,
    ),
    "overlay": Output(
        "the masks on the photo",
        "overlay",
        ("overlay/{stem}{suffix}",),
        suffixes=PHOTO_SUFFIXES,
        in_video=True,
        shows_photo=True,
    ),
}


class Kind(NamedTuple):
    """An output in one format."""

    name: str
    suffix: str

    @property
    def output(self) -> Output:
        return OUTPUTS[self.name]

    @property
    def key(self) -> str:
        """Its name in the folder's record, such as "cutout" or "cutout.webp"."""
        return self.name + self.suffix.removesuffix(self.output.suffixes[0])

    def files(self, stem: str) -> list[Path]:
        """All that a photo of this stem can have, inside the output folder."""
        count = _MAX_INSTANCES if self.output.is_per_instance else 1
        flat = stem.translate(_FLATTENING)
        return [
            Path(file.format(stem=stem, flat=flat, suffix=self.suffix, n=n))
            for n in range(1, count + 1)
            for file in self.output.files
        ]
