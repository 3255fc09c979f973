"""The ground truth of a report's datasets, and where a method keeps its results for each."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from PIL import Image

from conn_mask_rcnn.datasets.coco import RESULT_LIST, Record, read_coco, union_mask
from conn_mask_rcnn.datasets.convert.pairing import pair_folders
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.datasets.storage import split_path
from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.outputs import png_names, relative_names
from conn_mask_rcnn.media.listing import is_junk, list_images
from conn_mask_rcnn.parallel import map_in_threads

_MASK_FOLDER = re.compile(r"(.*[-_])?(gts?|masks?|ground[-_]?truth)", re.IGNORECASE)
_PHOTO_FOLDER = re.compile(r"(.*[-_])?(im|imgs?|images?)", re.IGNORECASE)


@dataclass(frozen=True)
class Truths:
    """A folder of masks, a COCO file of instances, or both.

    `photos` gives the photo of each file under `masks` and of each COCO name, and may be empty.
    """

    name: str
    masks: Path | None = None
    photos: dict[Path | str, Path] = field(default_factory=dict)
    instances: Path | None = None


class Results(NamedTuple):
    maps: Path | None
    instances: Path | None


def find_truths(path: Path, photos: Path | None = None, *, pool: bool = False) -> list[Truths]:
    """A COCO file, a folder of masks, or a folder with one of those for each dataset.

    `pool` takes all the masks under a folder as one dataset.
    """
    if path.is_file():
        return [_coco_truths(path, photos)]
    if pool or list_images(path):
        return [folder_truths(path, photos)]
    found = []
    for entry in sorted(entry for entry in path.iterdir() if not is_junk(entry.name)):
        own_photos = photos and _child(photos, entry.name if entry.is_dir() else entry.stem)
        if entry.is_dir():
            masks = _only_child(entry, _MASK_FOLDER)
            if masks and not own_photos:
                own_photos = _only_child(entry, _PHOTO_FOLDER)
            found.append(replace(folder_truths(masks or entry, own_photos), name=entry.name))
        elif entry.suffix == ".json":
            found.append(_coco_truths(entry, own_photos))
    if not found:
        raise UserError(f"{path}: there are no ground-truth masks in this folder")
    return found


def folder_truths(masks: Path, photos: Path | None = None) -> Truths:
    name = "/".join(masks.resolve().parts[-2:])
    if photos is None:
        return Truths(name, masks)
    pairs = pair_folders(photos, masks, skip_unlabelled=True)
    return Truths(name, masks, {pair.masks[0]: photos / pair.name for pair in pairs})


def dataset_truths(name: str, scratch: Path) -> Truths:
    """Write a converted dataset, or its fold, under `scratch`, to be scored like any other."""
    dataset, folder = load_dataset(name), Path(mkdtemp(dir=scratch))
    photos = [record["file_name"] for record in dataset.records]
    mask_names = dict(zip(photos, png_names(relative_names(photos)), strict=True))

    def write(record: Record) -> tuple[Path, Path]:
        path = folder / mask_names[record["file_name"]]
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(union_mask(record)).save(path, compress_level=1)
        return path, Path(record["file_name"])

    photo_of: dict[Path | str, Path] = dict(map_in_threads(write, dataset.records))
    if dataset.kind == "binary":
        return Truths(name, folder, photo_of)
    without_fold = name.partition("@")[0]
    coco = read_json(split_path(*without_fold.rsplit("_", 1)))
    by_id = {record["image_id"]: Path(record["file_name"]) for record in dataset.records}
    coco["images"] = [image for image in coco["images"] if image["id"] in by_id]
    coco["annotations"] = [label for label in coco["annotations"] if label["image_id"] in by_id]
    instances = scratch / f"{name}.json"
    instances.write_text(json.dumps(coco))
    photo_of |= {image["file_name"]: by_id[image["id"]] for image in coco["images"]}
    return Truths(name, folder, photo_of, instances)


def find_results(source: Path, truths: Truths, *, is_only_set: bool) -> Results:
    """Under the dataset's name in a method's folder or, if it is the only one, the source."""
    places = _named_results(source, truths.name)
    if not places and is_only_set:
        places = [source]
    instances = _instances_among(places) if truths.instances else None
    folder = next(filter(Path.is_dir, places), None)
    if folder is None or truths.masks is None:
        return Results(None, instances)
    if (folder / "map").is_dir():
        return Results(folder / "map", instances)
    holds_only_instances = instances is not None and not list_images(folder)
    return Results(None if holds_only_instances else folder, instances)


def holds_instances(source: Path, dataset: str) -> bool:
    """Whether a method's folder has instances under the dataset's name."""
    return _instances_among(_named_results(source, dataset)) is not None


def _named_results(source: Path, dataset: str) -> list[Path]:
    names = (dataset, f"{dataset}.json") if source.is_dir() else ()
    return [place for name in names if (place := _child(source, name))]


def _instances_among(places: list[Path]) -> Path | None:
    """A folder may be as `connnet predict` writes it."""
    files = (place / RESULT_LIST if place.is_dir() else place for place in places)
    return next(filter(Path.is_file, files), None)


def _coco_truths(path: Path, photos: Path | None) -> Truths:
    names = [record["file_name"] for record in read_coco(path).records]
    photo_of = {name: photos / name for name in names if photos and (photos / name).is_file()}
    return Truths(path.stem, None, photo_of, path)


def _child(folder: Path, name: str) -> Path | None:
    """People write a dataset as DUTS-TE, duts_te and DUTSTE."""

    def bare(text: str) -> str:
        return re.sub(r"[-_ ]", "", text).casefold()

    fits = sorted(entry for entry in folder.iterdir() if bare(entry.name) == bare(name))
    return folder / name if folder / name in fits else next(iter(fits), None)


def _only_child(folder: Path, pattern: re.Pattern[str]) -> Path | None:
    fits = [entry for entry in folder.iterdir() if pattern.fullmatch(entry.name) and entry.is_dir()]
    return fits[0] if len(fits) == 1 else None
