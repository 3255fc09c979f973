"""The stored form of a dataset: `<root>/<name>/<split>.json`, COCO with a versioned header."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from pycocotools import mask as coco_mask

from conn_mask_rcnn.datasets.coco import Record, parse_coco
from conn_mask_rcnn.datasets.layouts import Kind
from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import atomic_path
from conn_mask_rcnn.ownership import WrittenFiles, fingerprint
from conn_mask_rcnn.problems import refuse_if_any

FORMAT_VERSION = 1
SPLITS = ("train", "val", "test", "all")
_ROOT_VARIABLE = "DETECTRON2_DATASETS"
_IMAGES_KEY = b', "images": ['
_MODEL_KEY = "model_labelled_by"


@dataclass(frozen=True)
class Split:
    """Labelled images whose `file_name`s are relative to `image_root`.

    `labelled_by` names the model that made masks of it, if one did.
    """

    kind: Kind
    image_root: Path
    categories: dict[int, str]
    records: list[Record]
    labelled_by: str = ""


def datasets_root() -> Path:
    return Path(os.environ.get(_ROOT_VARIABLE) or "datasets").expanduser()


@contextmanager
def datasets_under(root: Path) -> Iterator[None]:
    """Within the block, datasets are kept apart from the user's own, also in child processes."""
    before = os.environ.get(_ROOT_VARIABLE, "")
    os.environ[_ROOT_VARIABLE] = str(root)
    try:
        yield
    finally:
        os.environ[_ROOT_VARIABLE] = before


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
    return Split(
        info["kind"], image_root, coco.categories, coco.records, str(info.get(_MODEL_KEY, ""))
    )


def read_categories(path: Path) -> dict[int, str]:
    """Quickly, from the start of a stored file, where they come before the images."""
    head = b""
    with path.open("rb") as file:
        while _IMAGES_KEY not in head and (chunk := file.read(1 << 16)):
            head += chunk
    with suppress(ValueError, KeyError, TypeError):
        entries = json.loads(head.partition(_IMAGES_KEY)[0] + b"}")["categories"]
        return dict(sorted((entry["id"], entry["name"]) for entry in entries))
    return read_split(path).categories


def save_dataset(name: str, splits: dict[str, Split], *, overwrite: bool = False) -> list[Path]:
    """Write all of `splits` or none, and return the older splits that this removed.

    Other splits of the dataset stay, unless they hold some of the same photos: those belong to an
    earlier way of dividing them, and would leak training images into testing.
    `overwrite` lets it replace or remove files that have been edited since they were written.
    """
    older = {key: read_split(path) for key in SPLITS if (path := split_path(name, key)).exists()}
    photos = {path for split in splits.values() for path in _real_paths(split)}
    shared = {key: photos & _real_paths(older[key]) for key in older if key not in splits}
    superseded = [split_path(name, key) for key in shared if shared[key]]
    if len(splits) == 1 and "all" not in splits:  # Adding a split does not redivide the dataset.
        for key in shared.keys() - {"all"}:
            refuse_if_any(
                sorted(shared[key]),
                f"these photos would be in two splits, as {split_path(name, key)} has them too",
            )
    written = WrittenFiles(datasets_root() / name)
    paths = [split_path(name, key) for key in splits]
    with ExitStack() as stack:
        scratches = [stack.enter_context(atomic_path(path)) for path in paths]
        for split, scratch in zip(splits.values(), scratches, strict=True):
            _write_split(split, scratch)
        # Recorded first, so that an older file which has these very bytes may go.
        written.add(map(fingerprint, scratches))
        if not overwrite:
            written.check(*paths, *superseded, can_overwrite=True)
    for path in superseded:
        path.unlink()
    return superseded


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w([\w .-]*\w)?", name):
        raise UserError(f"{name!r} cannot name a dataset: use letters, digits, '_', '-' and '.'")


def _real_paths(split: Split) -> set[str]:
    root = split.image_root.resolve()
    return {os.path.normpath(f"{root}/{record['file_name']}") for record in split.records}


def _write_split(split: Split, path: Path) -> None:
    """Write `split` with its images' place relative to `path`, so that both can move together."""
    category_ids = list(split.categories)
    labels = [(record, label) for record in split.records for label in record["annotations"]]
    content = {
        "info": {
            "format_version": FORMAT_VERSION,
            "kind": split.kind,
            "image_root": _relative(split.image_root.resolve(), path.parent.resolve()).as_posix(),
        }
        | ({_MODEL_KEY: split.labelled_by} if split.labelled_by else {}),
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
