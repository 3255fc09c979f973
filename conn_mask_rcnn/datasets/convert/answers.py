"""The models that label a dataset, with their answers kept so that none is asked for twice."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from conn_mask_rcnn.datasets.coco import Record
from conn_mask_rcnn.datasets.storage import Split
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.rle import Rle, encode_mask

Corners = tuple[float, float, float, float]  # x0, y0, x1, y1 in pixels


class Detection(NamedTuple):
    corners: Corners
    class_name: str
    score: float


# From a uint8 (H, W, 3) photo and (N, 4) corners, to each box's bool (H, W) mask and confidence.
Segmenter = Callable[[np.ndarray, np.ndarray], Iterable[tuple[np.ndarray, float]]]
# From a uint8 (H, W, 3) photo to the objects in it.
Detector = Callable[[np.ndarray], list[Detection]]


class PhotoAnswers:
    """What the models say about one photo. A `name` says which model runs, and how."""

    def __init__(self, path: Path, record: Record, store: sqlite3.Connection) -> None:
        self._path = path
        self._size = [record["height"], record["width"]]
        self._store = store

    def masks(
        self, segment: Segmenter, name: str, boxes: Sequence[Corners]
    ) -> list[tuple[Rle, float]]:
        """For each box, its mask and the model's confidence in it."""
        keys = [f"{name} {self._digest} {box}" for box in boxes]

        def stored(key: str) -> tuple[str, float]:
            query = "SELECT counts, score FROM masks WHERE key=?"
            return self._store.execute(query, [key]).fetchone()

        if new := {key: box for key, box in zip(keys, boxes, strict=True) if not stored(key)}:
            found = segment(self._pixels, np.array(list(new.values())))
            with self._store:
                for key, (mask, score) in zip(new, found, strict=True):
                    row = key, encode_mask(mask)["counts"], score
                    self._store.execute("INSERT OR REPLACE INTO masks VALUES (?, ?, ?)", row)
        return [({"size": self._size, "counts": c}, score) for c, score in map(stored, keys)]

    def detections(self, detect: Detector, name: str) -> list[Detection]:
        key = f"{name} {self._digest}"
        stored = self._store.execute("SELECT found FROM detections WHERE key=?", [key]).fetchone()
        text = stored[0] if stored else json.dumps(detect(self._pixels))
        if not stored:
            with self._store:
                self._store.execute("INSERT OR REPLACE INTO detections VALUES (?, ?)", (key, text))
        return [Detection(tuple(box), label, score) for box, label, score in json.loads(text)]

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self._path.read_bytes()).hexdigest()

    @cached_property
    def _pixels(self) -> np.ndarray:
        return read_image(self._path)


def label_each[Labels](
    split: Split, title: str, store: Path, label: Callable[[Record, PhotoAnswers], Labels]
) -> Iterator[tuple[Record, Labels]]:
    """Each record with what `label` makes of it, under a progress bar.

    The file `store` keeps the models' answers, so an interrupted run loses none.
    """
    store.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(store)) as kept:
            kept.execute("CREATE TABLE IF NOT EXISTS masks (key PRIMARY KEY, counts, score)")
            kept.execute("CREATE TABLE IF NOT EXISTS detections (key PRIMARY KEY, found)")
            for record in tqdm(split.records, title, unit="photo", disable=None):
                answers = PhotoAnswers(split.image_root / record["file_name"], record, kept)
                yield record, label(record, answers)
    except sqlite3.Error as error:
        raise UserError(f"{store}: {error}. Remove it to start afresh") from error
