"""Converted datasets in Detectron2's catalog, and any dataset of the catalog as one of ours."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from conn_mask_rcnn.checkpoints.zoo import ZOO_NAMES
from conn_mask_rcnn.config import get_config
from conn_mask_rcnn.datasets.classes import merge_classes, records_with_classes
from conn_mask_rcnn.datasets.coco import Record, describing, id_order, make_annotation
from conn_mask_rcnn.datasets.loading import Dataset, list_datasets, load_dataset, select_fold
from conn_mask_rcnn.datasets.storage import read_categories, split_path
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.images import inspect_photo
from conn_mask_rcnn.media.masks import read_binary_mask
from conn_mask_rcnn.media.rle import encode_mask, to_rle

_POOL = " + "
# The names that this module put into the catalog. Any other name there is the user's.
_ours: set[str] = set()


def register_datasets(names: Iterable[str] = ()) -> None:
    """Register each split under $DETECTRON2_DATASETS. No annotation is read until it is used.

    Args:
        names: folds to register too, such as "duts_train@1of5". The zoo's own always are.
    """
    converted = list_datasets()
    if converted:
        names = [*names, *_zoos_datasets()]
    for name in {*converted, *names}:
        whole = name.partition("@")[0]
        if _is_users(name):
            continue
        if _is_users(whole):
            _register(name, get_dataset(name).categories)
        elif whole in converted:
            with suppress(UserError):  # it is reported when the dataset is used
                _register_converted(name, split_path(*whole.rsplit("_", 1)))


def is_available(name: str) -> bool:
    whole = name.partition("@")[0]
    return _is_users(whole) or whole in list_datasets()


def check_registered(name: str) -> None:
    """Say how to get a dataset that the catalog lacks, where Detectron2 would raise a KeyError."""
    if name not in DatasetCatalog.list():
        get_dataset(name)


def pooled_name(names: Sequence[str]) -> str:
    """The name of one dataset that holds them all, which the catalog then knows."""
    name = _POOL.join(names)
    if len(names) > 1:
        _register(name, get_dataset(name).categories)
    return name


def get_dataset(name: str) -> Dataset:
    """A converted dataset, one that the user has registered, or a fold or a pool of such."""
    whole, has_fold, fold = name.partition("@")
    if _is_users(name):
        return _from_catalog(name)
    if _POOL in name:
        return _pool(name, list(map(get_dataset, name.split(_POOL))))
    if has_fold and _is_users(whole):
        dataset = _from_catalog(whole)
        return replace(dataset, name=name, records=select_fold(dataset.records, fold, name))
    return load_dataset(name)


@cache
def _zoos_datasets() -> set[str]:
    sections = (get_config(f"zoo/{name}").DATASETS for name in ZOO_NAMES)
    return {name for sets in sections for name in (*sets.TRAIN, *sets.VAL)}


def _is_users(name: str) -> bool:
    return name in DatasetCatalog.list() and name not in _ours


def _register(name: str, classes: list[str], **metadata: Any) -> None:
    """Anew if it was before, since a dataset may have been converted again."""
    for catalog in (DatasetCatalog, MetadataCatalog):
        if name in catalog.list():
            catalog.remove(name)
    _ours.add(name)
    DatasetCatalog.register(name, partial(_dataset_dicts, name))
    MetadataCatalog.get(name).set(thing_classes=classes, evaluator_type="coco", **metadata)


def _register_converted(name: str, path: Path) -> None:
    categories = read_categories(path)
    positions = {number: position for position, number in enumerate(categories)}
    # COCOEvaluator would count every image of the file against a fold.
    file = {} if "@" in name else {"json_file": str(path.absolute())}
    _register(name, list(categories.values()), thing_dataset_id_to_contiguous_id=positions, **file)


def _dataset_dicts(name: str) -> list[Record]:
    return with_box_modes(get_dataset(name).records)


def with_box_modes(records: list[Record]) -> list[Record]:
    """In place, with Detectron2's own type for the mode of each box."""
    for record in records:
        for annotation in record["annotations"]:
            annotation["bbox_mode"] = BoxMode.XYWH_ABS
    return records


def _pool(name: str, parts: list[Dataset]) -> Dataset:
    classes = merge_classes(parts)
    ordered = (sorted(records_with_classes(part, list(classes)), key=id_order) for part in parts)
    unique = {record["file_name"]: record for records in ordered for record in records}
    records = [record | {"image_id": number} for number, record in enumerate(unique.values(), 1)]
    names, ids = list(classes), list(classes.values())
    are_instances = all(part.kind == "instances" for part in parts)
    return Dataset(name, "instances" if are_instances else "binary", names, ids, records)


def _from_catalog(name: str) -> Dataset:
    dicts, metadata = DatasetCatalog.get(name), MetadataCatalog.get(name)
    records = []
    for index, entry in enumerate(dicts):
        with describing(f"dataset {name}", f"image {index}"):
            records.append(_as_record(entry, index + 1))
    used = {label["category_id"] for record in records for label in record["annotations"]}
    classes = list(metadata.get("thing_classes") or map(str, range(max(used, default=0) + 1)))
    if strays := used - set(range(len(classes))):
        raise UserError(
            f"dataset {name}: it uses class {min(strays)}, but has {len(classes)} classes"
        )
    positions = metadata.get("thing_dataset_id_to_contiguous_id") or {}
    ids = sorted(positions, key=positions.__getitem__) or list(range(len(classes)))
    is_binary = all("annotations" not in entry and "sem_seg_file_name" in entry for entry in dicts)
    return Dataset(name, "binary" if is_binary else "instances", classes, ids, records)


def _as_record(entry: dict[str, Any], number: int) -> Record:
    """One of Detectron2's dataset dicts, whose masks may be of any kind, with RLE masks."""
    photo = str(entry["file_name"])
    has_size = "height" in entry and "width" in entry
    height, width = (
        (entry["height"], entry["width"]) if has_size else inspect_photo(Path(photo)).shape
    )
    labels = entry.get("annotations", [])
    if "annotations" not in entry and "sem_seg_file_name" in entry:
        mask = read_binary_mask(entry["sem_seg_file_name"])
        labels = [{"segmentation": mask, "category_id": 0}] if mask.any() else []
    annotations = []
    for label in labels:
        shape = label["segmentation"]
        if isinstance(shape, np.ndarray):
            shape = encode_mask(shape)
        elif isinstance(shape, dict) and isinstance(shape["counts"], bytes):
            shape = shape | {"counts": shape["counts"].decode()}
        rle = to_rle(shape, int(height), int(width))
        annotations.append(make_annotation(rle, int(label["category_id"]), label.get("iscrowd", 0)))
    image_id = entry.get("image_id", number)
    return {
        "file_name": photo,
        "height": int(height),
        "width": int(width),
        "image_id": image_id if isinstance(image_id, str) else int(image_id),
        "annotations": annotations,
    }
