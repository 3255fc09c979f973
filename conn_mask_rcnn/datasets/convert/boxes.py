"""Reading detection labels: VOC XML, YOLO text and COCO JSON.

A box is read as a rectangular mask that is marked "is_box", so it is checked against its photo
and turned upright like any other label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conn_mask_rcnn.datasets.coco import CocoFile, parse_coco
from conn_mask_rcnn.datasets.convert.class_names import find_description, is_name_file
from conn_mask_rcnn.datasets.convert.photo_lookup import PhotoLookup
from conn_mask_rcnn.datasets.convert.voc import read_voc
from conn_mask_rcnn.datasets.convert.yolo import LineKind, kind_of, read_yolo_lines, shape_of
from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.images import inspect_photo
from conn_mask_rcnn.media.listing import is_junk
from conn_mask_rcnn.problems import read_all


@dataclass(frozen=True)
class _LabelFile:
    photo: str
    width: int
    height: int
    # Each object's class, and its "bbox" or "segmentation" as COCO writes them.
    objects: Sequence[tuple[Any, dict[str, Any]]]


class _Photos:
    """The photo of each label file, with the width and height that its labels were drawn on."""

    def __init__(
        self, labels: Path, paths: list[Path], images: Path, *, as_stored: bool, loose: bool
    ) -> None:
        self._images, self._as_stored = images, as_stored
        self._stems = {path: path.relative_to(labels).with_suffix("").as_posix() for path in paths}
        self._find = PhotoLookup(images, list(self._stems.values()), loose=loose)

    def of(self, path: Path) -> tuple[str, int, int]:
        photo = self._find(self._stems[path], path)
        (height, width), orientation, _ = inspect_photo(self._images / photo)
        is_on_its_side = self._as_stored and orientation >= 5
        return (photo, height, width) if is_on_its_side else (photo, width, height)


def read_boxes(
    labels: Path,
    images: Path,
    *,
    class_names: Path | None = None,
    yolo_lines: LineKind | None = None,
    labels_as_stored: bool = False,
    loose_names: bool = False,
) -> CocoFile:
    """The labels of a COCO file, or of a folder with one .xml or .txt file for each photo."""
    if not labels.is_dir():
        if labels.suffix.lower() in (".xml", ".txt", ".yaml", ".yml"):
            raise UserError(f"{labels}: give the folder that holds the .xml or .txt label files")
        return parse_coco(read_json(labels), labels, with_boxes=True)
    voc_paths = _label_files(labels, ".xml", class_names)
    paths = voc_paths or _label_files(labels, ".txt", class_names)
    if not paths:
        raise UserError(f"{labels}: it holds no VOC .xml or YOLO .txt files. For COCO, give a file")
    photos = _Photos(labels, paths, images, as_stored=labels_as_stored, loose=loose_names)
    if voc_paths:
        files = _read_voc_files(paths, photos)
        names = sorted({name for file in files for name, _ in file.objects})
        classes: dict[Any, str] = {name: name for name in names}
    else:
        description = find_description(labels, class_names)
        stated = yolo_lines or ("boxes" if description.is_pose else None)
        files = _read_yolo_files(paths, photos, stated)
        classes = description.names_for({number for file in files for number, _ in file.objects})
    return parse_coco(_as_coco(files, classes), labels, with_boxes=True)


def _label_files(folder: Path, suffix: str, class_names: Path | None) -> list[Path]:
    names_file = class_names and class_names.resolve()
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() == suffix
        and not is_name_file(path)
        and path.resolve() != names_file
        and not path.name.upper().startswith("README")
        and not any(map(is_junk, path.relative_to(folder).parts))
    )


def _read_voc_files(paths: list[Path], photos: _Photos) -> list[_LabelFile]:
    def read(path: Path) -> _LabelFile:
        photo, width, height = photos.of(path)
        return _LabelFile(photo, *read_voc(path, width, height))

    return read_all(read, paths)


def _read_yolo_files(
    paths: list[Path], photos: _Photos, stated: LineKind | None
) -> list[_LabelFile]:
    lines = dict(zip(paths, read_all(read_yolo_lines, paths), strict=True))
    kind = stated or kind_of([line for path in paths for line in lines[path]])

    def read(path: Path) -> _LabelFile:
        photo, width, height = photos.of(path)
        objects = [(line.category, shape_of(line, kind, width, height)) for line in lines[path]]
        return _LabelFile(photo, width, height, objects)

    return read_all(read, paths)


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
