"""The functions that the table of outputs names for files about all of a folder's photos."""

import heapq
import json
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from conn_mask_rcnn.drawing.sheets import contact_sheet
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.inference.outputs import json_list, with_image
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.predict.ledger import Result, Source
from conn_mask_rcnn.predict.outputs import Kind

_SHEET_PHOTOS = 60


class Gathered(NamedTuple):
    """What a folder holds of one kind of output."""

    rows: Callable[[], Iterator[tuple[Source, Result]]]  # those that are up to date
    kind: Kind
    folder: Path
    model: Model

    def picture_of(self, source: Source) -> Path:
        return self.folder / self.kind.files(source.stem)[0]


def coco_result_list(gathered: Gathered) -> Iterator[str]:
    return json_list(
        with_image(found, source.coco_image())
        for source, result in gathered.rows()
        for found in json.loads(result.text)[1]
    )


def coco_dataset(gathered: Gathered) -> Iterator[str]:
    model, ids = gathered.model, count(1)
    yield '{"info": {"description": "model-labelled"}, "licenses": [],\n"categories": '
    yield from json_list(
        {"id": model.coco_category(position)["category_id"], "name": name, "supercategory": ""}
        for position, name in enumerate(model.class_names)
    )
    yield ',"images": '
    yield from json_list(
        source.coco_image() | {"file_name": gathered.picture_of(source).name}
        for source, _ in gathered.rows()
    )
    yield ',"annotations": '
    yield from json_list(
        {"id": next(ids), "image_id": source.id} | annotation
        for source, result in gathered.rows()
        for annotation in json.loads(result.text)
    )
    yield "}\n"


def yolo_description(gathered: Gathered) -> Iterator[str]:
    """Ultralytics wants a `val`. Without a `path`, it looks beside this file."""
    names = dict(enumerate(gathered.model.class_names))
    yield yaml.safe_dump({"train": "images/train", "val": "images/train", "names": names})


def review_sheet(gathered: Gathered) -> Iterator[np.ndarray]:
    """The least confident first. A photo whose picture the user has removed is left out."""
    doubtful = (
        (float(result.text), source.name, gathered.picture_of(source))
        for source, result in gathered.rows()
        if gathered.picture_of(source).is_file()
    )
    if shown := heapq.nsmallest(_SHEET_PHOTOS, doubtful):
        yield contact_sheet(
            (read_image(path), f"{confidence:.2f}  {name}") for confidence, name, path in shown
        )
