"""Reading photos' labels into checked records, from mask files or from a COCO file."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from conn_mask_rcnn.data.coco import CocoFile, Record, make_annotation
from conn_mask_rcnn.data.images import inspect_photo, turn_upright
from conn_mask_rcnn.data.layouts import Kind
from conn_mask_rcnn.data.masks import read_binary_mask, read_instance_labels, read_painted_votes
from conn_mask_rcnn.data.names import NameIndex, images_by_name
from conn_mask_rcnn.data.pairing import Pair
from conn_mask_rcnn.data.parallel import map_in_threads
from conn_mask_rcnn.data.problems import refuse_if_any
from conn_mask_rcnn.data.rle import decode_mask, encode_mask
from conn_mask_rcnn.data.storage import Split
from conn_mask_rcnn.errors import UserError

Item = TypeVar("Item")

SALIENT_CATEGORIES = {1: "salient"}


@dataclass
class Labeller:
    """Reads labels and checks them against their photos.

    Attributes:
        labels_as_stored: The labels were drawn on the stored pixels, by a tool that ignores EXIF,
            and are turned with their photo. By default they are taken to be upright.
        rotated: Collects the photos that EXIF turns or mirrors.
    """

    labels_as_stored: bool = False
    rotated: set[Path] = field(default_factory=set)

    def from_masks(
        self, images: Path, pairs: Sequence[Pair], kind: Kind, annotator_votes: int | None = None
    ) -> Split:
        def read_pair(numbered: tuple[int, Pair]) -> Record:
            image_id, pair = numbered
            labels = _read_labels(pair, kind, annotator_votes)
            turn = self._fit(images / pair.name, labels.shape, f"its mask {pair.masks[0]}")
            labels = turn_upright(labels, turn) if turn != 1 else labels
            masks = (labels == number for number in range(1, int(labels.max()) + 1))
            return {
                "file_name": pair.name,
                "height": labels.shape[0],
                "width": labels.shape[1],
                "image_id": image_id,
                "annotations": [make_annotation(encode_mask(mask)) for mask in masks],
            }

        records = _read_all(read_pair, list(enumerate(pairs, start=1)))
        return Split(kind, images, SALIENT_CATEGORIES, records)

    def from_coco(self, coco: CocoFile, path: Path, images: Path) -> Split:
        """`path` is where `coco` was read from."""
        if not coco.records:
            raise UserError(f"{path}: it lists no images")
        index = NameIndex((name, name) for name in images_by_name(images))

        def read_record(record: Record) -> Record:
            names = index.find_path(record["file_name"])
            if len(names) != 1:
                cause = f"fits {' and '.join(names)}" if names else "is not"
                raise UserError(f"{path}: {record['file_name']} {cause} under {images}")
            shape = (record["height"], record["width"])
            turn = self._fit(images / names[0], shape, f"its entry in {path}")
            return (_turn_record(record, turn) if turn != 1 else record) | {"file_name": names[0]}

        records = _read_all(read_record, coco.records)
        uses = Counter(record["file_name"] for record in records)
        refuse_if_any([name for name in uses if uses[name] > 1], f"{path}: photos listed twice")
        return Split("instances", images, coco.categories, records)

    def _fit(self, photo: Path, shape: tuple[int, ...], labels: str) -> int:
        """Check labels of this shape against a photo, and return the orientation to apply."""
        (height, width), orientation = inspect_photo(photo)
        if orientation != 1:
            self.rotated.add(photo)
        turn = orientation if self.labels_as_stored else 1
        expected = (width, height) if turn >= 5 else (height, width)
        if shape == expected:
            return turn
        message = (
            f"{photo}: size mismatch, as it is {expected[1]} x {expected[0]} "
            f"and {labels} is {shape[1]} x {shape[0]}"
        )
        if orientation >= 5 and shape == expected[::-1]:
            advice = "leave out" if self.labels_as_stored else "add"
            message += f". EXIF turns this photo on its side: {advice} --labels-as-stored"
        raise UserError(message)


def _read_labels(pair: Pair, kind: Kind, annotator_votes: int | None) -> np.ndarray:
    """uint8 (H, W), with 0 for background and 1..N for the annotations."""
    if annotator_votes:
        return read_painted_votes(pair.masks, annotator_votes).view(np.uint8)
    (path,) = pair.masks
    if kind == "instances" and not pair.must_be_empty:
        return read_instance_labels(path)
    mask = read_binary_mask(path)
    if pair.must_be_empty and mask.any():
        raise UserError(f"{path}: shows an object, but {pair.name} has no instance mask")
    return mask.view(np.uint8)


def _turn_record(record: Record, orientation: int) -> Record:
    annotations = [
        make_annotation(
            encode_mask(turn_upright(decode_mask(label["segmentation"]), orientation)),
            label["category_id"],
            label["iscrowd"],
        )
        for label in record["annotations"]
    ]
    size = {"height": record["width"], "width": record["height"]} if orientation >= 5 else {}
    return record | size | {"annotations": annotations}


def _read_all(read: Callable[[Item], Record], items: Sequence[Item]) -> list[Record]:
    """Read every item before refusing any, so that one message lists all the bad files."""

    def attempt(item: Item) -> Record | str:
        try:
            return read(item)
        except UserError as error:
            return str(error)  # The error itself would keep its frames' images alive.

    outcomes = map_in_threads(attempt, items)
    results = list(tqdm(outcomes, total=len(items), unit="image", leave=False, disable=None))
    refuse_if_any([r for r in results if isinstance(r, str)], "files that cannot be converted")
    return [result for result in results if not isinstance(result, str)]
