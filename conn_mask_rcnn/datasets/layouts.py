"""The public datasets that `connnet convert` knows, as a table. A new one is a new row."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["binary", "instances"]


@dataclass(frozen=True)
class Folders:
    """Regular expressions for the ends of the paths of a photo folder and its mask folder.

    They ignore case, and `-` also stands for `_`, a space or nothing. They may match the same
    folder, in which photos and masks then lie side by side. `empty_masks` is a folder of binary
    masks, which shows that a photo without an instance mask has no object.
    """

    images: str
    masks: str
    empty_masks: str | None = None


@dataclass(frozen=True)
class Layout:
    """How a release is arranged. The folders may lie anywhere under the one that is given.

    Attributes:
        folders: For each split, the arrangements that copies of the release have, best first.
        lists: For each split, file names of its official list, best first. They divide `all`.
        unlisted: The split of the images that no list names. By default they are left out.
        photo_suffix: The photos' extension, where copies hold stray images of another.
        partly_labelled: Photos without a mask are expected, and left out.
        annotator_votes: Each photo has a folder of its own with one painted copy for each
            annotator, and a pixel is foreground when this many of them painted it.
    """

    title: str
    homepage: str
    folders: dict[str, tuple[Folders, ...]]
    kind: Kind = "binary"
    lists: dict[str, tuple[str, ...]] = field(default_factory=dict)
    unlisted: str | None = None
    photo_suffix: str | None = None
    partly_labelled: bool = False
    annotator_votes: int | None = None

    @property
    def name(self) -> str:
        """The default name of the converted dataset."""
        return self.title.lower().replace("-", "_")


_IMAGES = "imgs?|images?"
_MASKS = "gt|masks?|annotations?|ground-truth(-masks?)?"
_TWO_FOLDERS = Folders(_IMAGES, _MASKS)
# An empty pattern is the given folder itself.
_SIDE_BY_SIDE = (Folders(_IMAGES, _IMAGES), Folders("", ""))
_WEIZMANN = "https://www.wisdom.weizmann.ac.il/~vision/Seg_Evaluation_DB/"


def _soc(folder: str) -> tuple[Folders, ...]:
    return tuple(
        Folders(f"{folder}/({_IMAGES})", f"{folder}/{instances}", empty_masks=f"{folder}/gt")
        for instances in ("instance-gt/gt", "instance(-gt)?")
    )


_ROWS = (
    Layout(
        "ILSO",
        "http://hcp.sysu.edu.cn/instance-level-salient-object-segmentation",
        {"all": (_TWO_FOLDERS,)},
        kind="instances",
        lists={
            split: (f"{split}_id_1000.txt", f"{split}_id.txt", f"{split}_id_2000.txt")
            for split in ("train", "val", "test")
        },
    ),
    Layout(
        "MSRA-B",
        "https://mmcheng.net/msra10k/",
        {"all": (_TWO_FOLDERS, Folders("msra-b", "msra-b"), *_SIDE_BY_SIDE)},
        lists={
            "train": ("train_cvpr2013.txt",),
            "val": ("valid_cvpr2013.txt",),
            "test": ("test_cvpr2013.txt",),
        },
        unlisted="test",
    ),
    Layout(
        "HKU-IS",
        "https://i.cs.hku.hk/~gbli/deep_saliency.html",
        {"all": (_TWO_FOLDERS,)},
        lists={split: (f"{split}ImgSet.mat",) for split in ("train", "val", "test")},
    ),
    Layout(
        "ECSSD",
        "https://www.cse.cuhk.edu.hk/leojia/projects/hsaliency/dataset.html",
        {"all": (_TWO_FOLDERS,)},
    ),
    Layout(
        "PASCAL-S",
        "http://cbi.gatech.edu/salobj/",
        {"all": (Folders("imgs/pascal", "masks/pascal"), Folders(f"pascal|{_IMAGES}", _MASKS))},
        photo_suffix=".jpg",
    ),
    Layout(
        "DUTS",
        "http://saliencydetection.net/duts/",
        {
            split: (
                Folders(f"duts-{part}-image", f"duts-{part}-mask"),
                Folders(f"duts-{part}/({_IMAGES})", f"duts-{part}/({_MASKS})"),
            )
            for split, part in (("train", "tr"), ("test", "te"))
        },
    ),
    Layout(
        "SOC",
        "http://dpfan.net/SOCBenchmark/",
        {"train": _soc("train-set"), "val": _soc("val-set"), "test": _soc("test-set")},
        kind="instances",
    ),
    Layout("MSRA10K", "https://mmcheng.net/msra10k/", {"all": (_TWO_FOLDERS, *_SIDE_BY_SIDE)}),
    Layout(
        "DUT-OMRON",
        "http://saliencydetection.net/dut-omron/",
        {"all": (Folders("dut-omron-image", "pixelwisegt-new-png"), _TWO_FOLDERS)},
    ),
    Layout(
        "SED1", _WEIZMANN, {"all": (Folders("1-obj", "1-obj"), Folders("", ""))}, annotator_votes=2
    ),
    Layout(
        "SED2", _WEIZMANN, {"all": (Folders("2-obj", "2-obj"), Folders("", ""))}, annotator_votes=2
    ),
    Layout(
        "iCoSeg",
        "http://chenlab.ece.cornell.edu/projects/touch-coseg/",
        {"all": (_TWO_FOLDERS, *_SIDE_BY_SIDE)},
    ),
    Layout(
        "THUR15K",
        "https://mmcheng.net/gsal/",
        {"all": (_TWO_FOLDERS, Folders("", ""))},
        partly_labelled=True,
    ),
)

# By the name that the command line takes.
LAYOUTS = {layout.title.lower(): layout for layout in _ROWS}
