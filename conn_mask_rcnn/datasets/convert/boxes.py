"""Reading detection labels: VOC XML, YOLO text and COCO JSON.

A box is read as a rectangular mask that is marked "is_box", so it is checked against its photo
and turned upright like any other label.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from conn_mask_rcnn.datasets.coco import CocoFile, describing, parse_coco
from conn_mask_rcnn.datasets.convert.class_names import NAME_FILES, find_description
from conn_mask_rcnn.datasets.convert.photo_lookup import PhotoLookup
from conn_mask_rcnn.datasets.splits import read_lines
from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.images import inspect_photo
from conn_mask_rcnn.media.listing import is_junk
from conn_mask_rcnn.problems import read_all

# Tools round, so a share of the image may lie this far outside it.
_YOLO_SLACK = 0.05


@dataclass(frozen=True)
class _LabelFile:
    photo: str
    width: int
    height: int
    # Each object's class, and its "bbox" or "segmentation" as COCO writes them.
    objects: Sequence[tuple[Any, dict[str, Any]]]


def read_boxes(
    labels: Path,
    images: Path,
    *,
    class_names: Path | None = None,
    labels_as_stored: bool = False,
    loose_names: bool = False,
) -> CocoFile:
    """The labels of a COCO file, or of a folder with one .xml or .txt file for each photo."""
    if not labels.is_dir():
        if labels.suffix.lower() in (".xml", ".txt", ".yaml", ".yml"):
            raise UserError(f"{labels}: give the folder that holds the .xml or .txt label files")
        return parse_coco(read_json(labels), labels, with_boxes=True)

    def read_each(paths: list[Path], read: Callable[..., _LabelFile]) -> list[_LabelFile]:
        stems = {path: path.relative_to(labels).with_suffix("").as_posix() for path in paths}
        find = PhotoLookup(images, list(stems.values()), loose=loose_names)

        def read_one(path: Path) -> _LabelFile:
            photo = find(stems[path], path)
            (height, width), orientation, _ = inspect_photo(images / photo)
            on_its_side = labels_as_stored and orientation >= 5
            return read(path, photo, *((height, width) if on_its_side else (width, height)))

        return read_all(read_one, paths)

    if paths := _label_files(labels, ".xml"):
        files = read_each(paths, _read_voc)
        names = sorted({name for file in files for name, _ in file.objects})
        classes: dict[Any, str] = {name: name for name in names}
    elif paths := [path for path in _label_files(labels, ".txt") if path != class_names]:
        description = find_description(labels, class_names)
        files = read_each(paths, partial(_read_yolo, is_pose=description.is_pose))
        used = {number for file in files for number, _ in file.objects}
        classes = description.names_for(used)
    else:
        raise UserError(f"{labels}: it holds no VOC .xml or YOLO .txt files. For COCO, give a file")
    return parse_coco(_as_coco(files, classes), labels, with_boxes=True)


def _label_files(folder: Path, suffix: str) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() == suffix
        and path.name not in NAME_FILES
        and not path.name.upper().startswith("README")
        and not any(map(is_junk, path.relative_to(folder).parts))
    )


def _read_voc(path: Path, photo: str, width: int, height: int) -> _LabelFile:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path}: not valid XML ({error})") from error
    if root.tag != "annotation":
        raise UserError(f"{path}: not a VOC file, as its root is <{root.tag}>, not <annotation>")
    with describing(path, "<size>"):
        # Some tools write 0 or nothing.
        width = round(float(root.findtext("size/width") or 0)) or width
        height = round(float(root.findtext("size/height") or 0)) or height
    objects = []
    for number, node in enumerate(root.iterfind("object"), start=1):
        with describing(path, f"object {number}"):
            x0, y0, x1, y1 = (
                float(_text(node, f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax")
            )
            # VOC counts pixels from 1, and includes the last.
            box = [x0 - 1, y0 - 1, x1 - x0 + 1, y1 - y0 + 1]
            if not (x0 <= min(x1, width) and y0 <= min(y1, height) and min(x1, y1) > 0):
                raise ValueError(f"its box does not lie in the {width} x {height} photo")
            objects.append((_text(node, "name"), {"bbox": box}))
    return _LabelFile(photo, width, height, objects)


def _text(node: ElementTree.Element, tag: str) -> str:
    if not (text := node.findtext(tag, "").strip()):
        raise KeyError(tag)
    return text


def _read_yolo(path: Path, photo: str, width: int, height: int, *, is_pose: bool) -> _LabelFile:
    objects = []
    for number, line in enumerate(read_lines(path), start=1):
        if not line.strip():
            continue
        with describing(path, f"line {number}"):
            category, *values = map(float, line.split())
            if category < 0 or not category.is_integer():
                raise ValueError(f"its class, {category:g}, is not a whole number from 0")
            if len(values) < 4:
                raise ValueError("it needs a class, and then x, y, width and height or a polygon")
            values = values[:4] if is_pose or _has_keypoints(values) else values
            # A detector's own files end in its confidence.
            shares = np.reshape(values[: len(values) // 2 * 2], (-1, 2))
            if not np.all(np.abs(shares - 0.5) <= 0.5 + _YOLO_SLACK):
                raise ValueError("its coordinates are not shares of the photo, from 0 to 1")
            points = shares * (width, height)
            if len(points) == 2:
                shape = {"bbox": [*(points[0] - points[1] / 2), *points[1]]}
            else:
                box = [*points.min(0), *np.ptp(points, axis=0)]
                shape = {"segmentation": [points.ravel().tolist()], "bbox": box}
            objects.append((int(category), shape))
    return _LabelFile(photo, width, height, objects)


def _has_keypoints(values: list[float]) -> bool:
    """Whether a box is followed by triples that end in a visibility."""
    has_triples = len(values) > 6 and len(values) % 3 == 1
    return has_triples and min(values[:4]) > 0 and set(values[6::3]) <= {0, 1, 2}


def _as_coco(files: list[_LabelFile], classes: dict[Any, str]) -> dict[str, Any]:
    ids = {key: number for number, key in enumerate(classes, start=1)}
    numbered = list(enumerate(files, start=1))
    return {
        "categories": [{"id": ids[key], "name": name} for key, name in classes.items()],
        "images": [
            {"id": number, "file_name": file.photo, "width": file.width, "height": file.height}
            for number, file in numbered
        ],
        "annotations": [
            {"image_id": number, "category_id": ids[key]} | shape
            for number, file in numbered
            for key, shape in file.objects
        ],
    }
