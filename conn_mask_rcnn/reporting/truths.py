"""The ground truth that maps are scored against: a folder of masks, perhaps with photos."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from conn_mask_rcnn.data.coco import Record, union_mask
from conn_mask_rcnn.data.datasets import load_dataset
from conn_mask_rcnn.data.pairing import pair_folders
from conn_mask_rcnn.data.parallel import map_in_threads
from conn_mask_rcnn.inference.outputs import png_names, relative_names


@dataclass(frozen=True)
class Truths:
    """`photos` gives the photo of each file under `masks`, and may be empty."""

    name: str
    masks: Path
    photos: dict[Path, Path]


def folder_truths(masks: Path, photos: Path | None = None) -> Truths:
    pairs = pair_folders(photos, masks, skip_unlabelled=True) if photos else []
    photo_of = {pair.masks[0]: photos / pair.name for pair in pairs if photos}
    return Truths("/".join(masks.resolve().parts[-2:]), masks, photo_of)


def dataset_truths(name: str, scratch: Path) -> Truths:
    """Write a converted dataset's masks under `scratch`, to be scored like any other folder."""
    records = load_dataset(name).records
    masks = scratch / name
    photos = [record["file_name"] for record in records]
    mask_names = dict(zip(photos, png_names(relative_names(photos)), strict=True))

    def write(record: Record) -> tuple[Path, Path]:
        path = masks / mask_names[record["file_name"]]
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(union_mask(record)).save(path, compress_level=1)
        return path, Path(record["file_name"])

    return Truths(name, masks, dict(map_in_threads(write, records)))
