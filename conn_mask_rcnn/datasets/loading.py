"""Converted datasets by name: `duts_train`, or a fold of one such as `duts_train@1of20`."""

import re
from dataclasses import dataclass

from conn_mask_rcnn.datasets.coco import Record
from conn_mask_rcnn.datasets.layouts import LAYOUTS, Kind
from conn_mask_rcnn.datasets.splits import shuffled_positions
from conn_mask_rcnn.datasets.storage import SPLITS, datasets_root, read_split, split_path
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.problems import refuse_if_any

_FOLD = re.compile(r"(not)?(\d+)of(\d+)")


@dataclass(frozen=True)
class Dataset:
    """`records` are Detectron2's dataset dicts, with absolute file names and RLE masks.

    An annotation's `category_id` is a position in `categories` and in `category_ids`, the ids
    that the JSON file uses. A binary dataset has at most one annotation for each image.
    """

    name: str
    kind: Kind
    categories: list[str]
    category_ids: list[int]
    records: list[Record]


def load_dataset(name: str) -> Dataset:
    """Load `N_<split>` from under $DETECTRON2_DATASETS, and check that its images are there.

    `N_<split>@2of5` is the second of five fixed folds, and `N_<split>@not2of5` is the other four.
    """
    whole_name, has_fold, fold = name.partition("@")
    if whole_name not in list_datasets():
        raise UserError(_explain_missing(whole_name))
    path = split_path(*whole_name.rsplit("_", 1))
    split = read_split(path)
    records = select_fold(split.records, fold, name) if has_fold else split.records
    files = [split.image_root / record["file_name"] for record in records]
    refuse_if_any(
        [file for file in files if not file.is_file()],
        f"{path}: move its images back beside it, or convert it again. Images not found",
    )
    return Dataset(
        name=name,
        kind=split.kind,
        categories=list(split.categories.values()),
        category_ids=list(split.categories),
        records=[r | {"file_name": str(file)} for r, file in zip(records, files, strict=True)],
    )


def list_datasets() -> list[str]:
    """The names of the splits under $DETECTRON2_DATASETS."""
    files = datasets_root().glob("*/*.json")
    return sorted(f"{file.parent.name}_{file.stem}" for file in files if file.stem in SPLITS)


def select_fold(records: list[Record], fold: str, name: str) -> list[Record]:
    match = _FOLD.fullmatch(fold)
    if match is None:
        raise UserError(f"dataset {name}: a fold is written like @1of5 or @not1of5")
    is_rest, number, count = bool(match[1]), int(match[2]), int(match[3])
    if not (1 <= number <= count and 2 <= count <= len(records)):
        raise UserError(
            f"dataset {name}: folds are numbered from 1, and its {len(records)} images make "
            f"from 2 to {len(records)} of them"
        )
    order = shuffled_positions([record["file_name"] for record in records])
    in_fold = set(order[number - 1 :: count])
    return [record for index, record in enumerate(records) if (index in in_fold) != is_rest]


def _explain_missing(name: str) -> str:
    lines = [f"dataset {name} is not under {datasets_root().absolute()} ($DETECTRON2_DATASETS)."]
    for command, layout in LAYOUTS.items():
        if name.rpartition("_")[0] == layout.name:
            lines.append(f"Get {layout.title} from {layout.homepage}, unpack it, and run:")
            lines.append(f"  connnet convert {command} FOLDER")
            break
    else:
        lines.append("`connnet convert` adds a dataset, whose splits are named like NAME_train.")
    lines.append(f"Datasets there: {', '.join(list_datasets()) or 'none'}")
    return "\n".join(lines)
