"""The stored form of a dataset: `<root>/<name>/<split>.json`, COCO with a versioned header."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from pycocotools import mask as coco_mask

from conn_mask_rcnn.data.coco import Record, parse_coco, read_json
from conn_mask_rcnn.errors import UserError

FORMAT_VERSION = 1
SPLITS = ("train", "val", "test", "all")

Kind = Literal["binary", "instances"]


@dataclass(frozen=True)
class Split:
    """Labelled images whose `file_name`s are relative to `image_root`."""

    kind: Kind
    image_root: Path
    categories: dict[int, str]
    records: list[Record]

    def image_paths(self) -> list[Path]:
        return [self.image_root / record["file_name"] for record in self.records]


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS") or "datasets").expanduser()


def split_path(name: str, split: str) -> Path:
    return datasets_root() / name / f"{split}.json"


def read_split(path: Path) -> Split:
    content = read_json(path)
    info = content.get("info") if isinstance(content, dict) else None
    if not isinstance(info, dict) or "format_version" not in info:
        raise UserError(
            f"{path}: not written by `connnet convert`. To use a COCO file of your own, keep it "
            "under another name and run `connnet convert coco JSON IMAGES --name NAME`"
        )
    if info["format_version"] != FORMAT_VERSION:
        raise UserError(
            f"{path}: has format version {info['format_version']!r}, and this release reads "
            f"version {FORMAT_VERSION}. Upgrade conn_mask_rcnn, or convert the dataset again"
        )
    if info.get("kind") not in get_args(Kind) or not isinstance(info.get("image_root"), str):
        raise UserError(f'{path}: its "info" needs a "kind" and an "image_root"')
    coco = parse_coco(content, path)
    image_root = (path.resolve().parent / info["image_root"]).resolve()
    return Split(info["kind"], image_root, coco.categories, coco.records)


def write_split(split: Split, path: Path) -> None:
    """Write `split` with its images' place relative to `path`, so that both can move together."""
    category_ids = list(split.categories)
    labels = [(record, label) for record in split.records for label in record["annotations"]]
    content = {
        "info": {
            "format_version": FORMAT_VERSION,
            "kind": split.kind,
            "image_root": _relative(split.image_root.resolve(), path.parent.resolve()).as_posix(),
        },
        "categories": [{"id": key, "name": name} for key, name in split.categories.items()],
        "images": [
            {"id": record["image_id"]} | {k: record[k] for k in ("file_name", "height", "width")}
            for record in split.records
        ],
        "annotations": [
            {
                "id": number,
                "image_id": record["image_id"],
                "category_id": category_ids[label["category_id"]],
                "iscrowd": label["iscrowd"],
                "area": int(coco_mask.area(label["segmentation"])),
                "bbox": label["bbox"],
                "segmentation": label["segmentation"],
            }
            for number, (record, label) in enumerate(labels, start=1)
        ],
    }
    path.write_text(json.dumps(content) + "\n", encoding="utf-8")


def _relative(target: Path, start: Path) -> Path:
    on_one_drive = target.drive == start.drive
    return Path(os.path.relpath(target, start)) if on_one_drive else target
