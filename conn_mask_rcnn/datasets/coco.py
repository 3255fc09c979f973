"""Reading COCO JSON from any tool into one checked form."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from conn_mask_rcnn.datasets.rectangles import corners_of, is_rectangle
from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.decoding import check_size
from conn_mask_rcnn.media.rle import Rle, decode_mask, to_rle

# One image in Detectron2's dataset-dict form: file_name, height, width, image_id, annotations.
Record = dict[str, Any]

# What `connnet predict` writes: every image that it processed, and the COCO results for them.
IMAGE_LIST, RESULT_LIST = "images.json", "instances.json"

_XYWH_ABS = 1  # Detectron2's BoxMode, an IntEnum


@dataclass(frozen=True)
class CocoFile:
    """`categories` maps the file's ids, in ascending order, to names.

    An annotation's `category_id` in `records` is a position in that order.
    """

    info: dict[str, Any]
    categories: dict[int, str]
    records: list[Record]


def read_coco(path: Path) -> CocoFile:
    return parse_coco(read_json(path), path)


def parse_coco(content: Any, path: Path, *, with_boxes: bool = False) -> CocoFile:
    """Check the content of a COCO file. Masks become compressed RLE, and empty ones are dropped.

    `with_boxes` takes the rectangle of an annotation that has no mask, or only a rectangular one,
    and marks it "is_box".
    """
    for key in ("images", "annotations", "categories"):
        if not isinstance(content, dict) or not isinstance(content.get(key), list):
            raise UserError(f'{path}: not a COCO dataset, as it has no list of "{key}"')
    categories = _parse_categories(content["categories"], path)
    positions = {category_id: position for position, category_id in enumerate(categories)}
    records = parse_images(content["images"], path)
    for index, entry in enumerate(content["annotations"]):
        with describing(path, f"annotations[{index}]"):
            record = records.get(parse_id(entry["image_id"]))
            if record is None:
                raise ValueError(f"no image has its image_id, {entry['image_id']!r}")
            position = positions.get(whole_number(entry, "category_id"))
            if position is None:
                raise ValueError(f"no category has its category_id, {entry['category_id']!r}")
            is_box = entry.get("segmentation") in (None, [], [[]])
            if is_box and not with_boxes:
                raise ValueError(
                    "it has no segmentation. `connnet convert boxes` makes masks from boxes and "
                    "keeps the file's own. Or draw its mask, or remove it"
                )
            shape = _rectangle(entry, record) if is_box else entry["segmentation"]
            rle = to_rle(shape, record["height"], record["width"])
            if with_boxes and "bbox" in entry and not coco_mask.area(rle):
                is_box, rle = True, to_rle(_rectangle(entry, record), *rle["size"])
            is_box = is_box or (with_boxes and is_rectangle(shape, rle))
            is_crowd = entry.get("iscrowd") is not None and whole_number(entry, "iscrowd") != 0
            if coco_mask.area(rle):
                marks = {"is_box": True} if is_box else {}
                record["annotations"].append(make_annotation(rle, position, is_crowd) | marks)
    info = content.get("info")
    return CocoFile(info if isinstance(info, dict) else {}, categories, list(records.values()))


def parse_images(entries: list[Any], path: Path) -> dict[int | str, Record]:
    """Turn COCO's list of images into records without annotations, by id."""
    records: dict[int | str, Record] = {}
    for index, entry in enumerate(entries):
        with describing(path, f"images[{index}]"):
            image_id = parse_id(entry["id"])
            if image_id in records:
                raise ValueError(f"its id, {image_id!r}, is used twice")
            height, width = whole_number(entry, "height"), whole_number(entry, "width")
            check_size("its size", width, height)
            records[image_id] = {
                "file_name": entry["file_name"].replace("\\", "/"),
                "height": height,
                "width": width,
                "image_id": image_id,
                "annotations": [],
            }
    return records


def id_order(record: Record) -> tuple[bool, int | str]:
    """A sort key for pycocotools' order of images, which decides between equal scores."""
    return isinstance(record["image_id"], str), record["image_id"]


def settle_crowds(coco: CocoFile, path: Path, *, as_objects: bool) -> CocoFile:
    """Brush tools mark every mask as a crowd, which leaves nothing to learn or to find."""
    if not as_objects:
        refuse_only_crowds(coco.records, path)
        return coco
    records = [
        record | {"annotations": [label | {"iscrowd": 0} for label in record["annotations"]]}
        for record in coco.records
    ]
    return replace(coco, records=records)


def refuse_only_crowds(records: list[Record], source: object) -> None:
    if {label["iscrowd"] for record in records for label in record["annotations"]} == {1}:
        raise UserError(
            f"{source}: every annotation has iscrowd 1, so it holds no object. If each of them is "
            "one, give --crowds-as-objects to `connnet convert` or `connnet evaluate`"
        )


def union_mask(record: Record) -> np.ndarray:
    """Where any of a record's annotations lies: bool (H, W)."""
    union = np.zeros((record["height"], record["width"]), bool)
    for annotation in record["annotations"]:
        union |= decode_mask(annotation["segmentation"])
    return union


def foreground_share(record: Record) -> float:
    """How much of a record's image its annotations cover."""
    masks = [annotation["segmentation"] for annotation in record["annotations"]]
    area = int(coco_mask.area(coco_mask.merge(masks))) if masks else 0
    return area / (record["height"] * record["width"])


def make_annotation(rle: Rle, category: int = 0, is_crowd: bool = False) -> dict[str, Any]:
    return {
        "segmentation": rle,
        "bbox": coco_mask.toBbox(rle).tolist(),
        "bbox_mode": _XYWH_ABS,
        "category_id": category,
        "iscrowd": int(is_crowd),
    }


def parse_id(value: Any) -> int | str:
    """Image ids are numbers or text, and tools write the same one as 7, 7.0 and "7"."""
    if isinstance(value, str):
        return int(value) if value.isdecimal() and str(int(value)) == value else value
    return whole_number({"id": value}, "id")


def whole_number(entry: dict[str, Any], key: str) -> int:
    value = entry[key]
    try:
        if int(value) == value or isinstance(value, str):
            return int(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"its {key}, {value!r}, is not a whole number")


@contextmanager
def describing(path: Path | str, entry: str) -> Iterator[None]:
    """Report a malformed JSON entry by its file and place."""
    try:
        yield
    except KeyError as error:
        raise UserError(f"{path}: {entry} has no {error}") from error
    except ValueError as error:
        raise UserError(f"{path}: {entry}: {error}") from error
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise UserError(f"{path}: {entry} holds a value of the wrong type ({error})") from error


def _rectangle(entry: dict[str, Any], record: Record) -> list[list[float]]:
    """An annotation's bbox as a polygon, around at least one pixel."""
    box = entry["bbox"]
    if len(box) != 4 or entry.get("bbox_mode", _XYWH_ABS) != _XYWH_ABS:
        raise ValueError(f"its bbox, {box}, is not x, y, width and height in pixels")
    x, y, width, height = map(float, box)
    # A box that was drawn from its far corner has negative sides.
    x, y, width, height = min(x, x + width), min(y, y + height), abs(width), abs(height)
    if degrees := _rotation(entry):
        return [corners_of(x, y, max(width, 1), max(height, 1), degrees).ravel().tolist()]
    if not (x + width >= 0 and x < record["width"] and y + height >= 0 and y < record["height"]):
        raise ValueError(f"its bbox, {box}, lies outside its image")
    if x + width <= 1 < record["width"] and y + height <= 1:
        raise ValueError(f"its bbox, {box}, is not x, y, width and height in pixels")
    left, top = round(x), round(y)
    right, bottom = max(round(x + width), left + 1), max(round(y + height), top + 1)
    return [[left, top, right, top, right, bottom, left, bottom]]


def _rotation(entry: dict[str, Any]) -> float:
    """In degrees clockwise, as CVAT writes it."""
    attributes = entry.get("attributes")
    return float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0


def _parse_categories(entries: list[Any], path: Path) -> dict[int, str]:
    categories: dict[int, str] = {}
    for index, entry in enumerate(entries):
        with describing(path, f"categories[{index}]"):
            category_id = whole_number(entry, "id")
            if category_id in categories:
                raise ValueError(f"its id, {category_id}, is used twice")
            categories[category_id] = str(entry.get("name") or category_id)
    return dict(sorted(categories.items()))
