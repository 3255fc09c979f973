"""Reading photos' labels into checked records, from mask files or from a COCO file."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from conn_mask_rcnn.datasets.coco import CocoFile, Record, foreground_share, make_annotation
from conn_mask_rcnn.datasets.convert.pairing import Pair
from conn_mask_rcnn.datasets.convert.photo_lookup import PhotoLookup
from conn_mask_rcnn.datasets.layouts import Kind
from conn_mask_rcnn.datasets.storage import Split
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.decoding import turn_upright
from conn_mask_rcnn.media.images import inspect_photo
from conn_mask_rcnn.media.masks import read_binary_mask, read_instance_labels, read_painted_votes
from conn_mask_rcnn.media.rle import decode_mask, encode_mask
from conn_mask_rcnn.problems import read_all, refuse_if_any

SALIENT_CATEGORIES = {1: "salient"}


@dataclass
class Labeller:
    """Reads labels and checks them against their photos.

    Attributes:
        labels_as_stored: The labels were drawn on the stored pixels, by a tool that ignores EXIF,
            and are turned with their photo. By default they are taken to be upright.
        loose_names: See `PhotoLookup`.
        foreground: The values that are objects in mask files. By default each file is asked.
        rotated: Collects the photos that EXIF turns or mirrors.
        paged: Collects those that have further pages or frames.
    """

    labels_as_stored: bool = False
    loose_names: bool = False
    foreground: Collection[int] = ()
    rotated: set[Path] = field(default_factory=set)
    paged: set[Path] = field(default_factory=set)

    def from_masks(
        self, images: Path, pairs: Sequence[Pair], kind: Kind, annotator_votes: int | None = None
    ) -> Split:
        def read_pair(numbered: tuple[int, Pair]) -> Record:
            image_id, pair = numbered
            labels = _read_labels(pair, kind, annotator_votes, self.foreground)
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

        records = read_all(read_pair, list(enumerate(pairs, start=1)))
        if not self.foreground:
            _refuse_uniform(records, pairs)
        return Split(kind, images, SALIENT_CATEGORIES, records)

    def from_coco(self, coco: CocoFile, path: Path, images: Path) -> Split:
        """`path` is where `coco` was read from."""
        if not coco.records:
            raise UserError(f"{path}: it lists no images")
        names = [record["file_name"] for record in coco.records]
        find = PhotoLookup(images, names, loose=self.loose_names)

        def read_record(record: Record) -> Record:
            name = find(record["file_name"], path)
            shape = (record["height"], record["width"])
            turn = self._fit(images / name, shape, f"its entry in {path}")
            return (_turn_record(record, turn) if turn != 1 else record) | {"file_name": name}

        records = read_all(read_record, coco.records)
        uses = Counter(record["file_name"] for record in records)
        refuse_if_any([name for name in uses if uses[name] > 1], f"{path}: photos listed twice")
        return Split("instances", images, coco.categories, records)

    def _fit(self, photo: Path, shape: tuple[int, ...], labels: str) -> int:
        """Check labels of this shape against a photo, and return the orientation to apply."""
        (height, width), orientation, has_more_frames = inspect_photo(photo)
        if has_more_frames:
            self.paged.add(photo)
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


def _read_labels(
    pair: Pair, kind: Kind, annotator_votes: int | None, foreground: Collection[int]
) -> np.ndarray:
    """uint8 (H, W), with 0 for background and 1..N for the annotations."""
    if annotator_votes:
        return read_painted_votes(pair.masks, annotator_votes).view(np.uint8)
    (path,) = pair.masks
    if kind == "instances" and not pair.must_be_empty:
        return read_instance_labels(path, foreground)
    mask = read_binary_mask(path, foreground)
    if pair.must_be_empty and mask.any():
        raise UserError(f"{path}: shows an object, but {pair.name} has no instance mask")
    return mask.view(np.uint8)


def _refuse_uniform(records: list[Record], pairs: Sequence[Pair]) -> None:
    """Masks that are all empty or all full have most likely been misread."""
    for share, outcome in ((0, "empty"), (1, "all foreground")):
        if records and all(foreground_share(record) == share for record in records):
            raise UserError(
                f"{pairs[0].masks[0].parent}: every mask comes out {outcome}. Name the grey levels "
                "or palette indices of the objects, as in --foreground 1 or --foreground 255"
            )


def _turn_record(record: Record, orientation: int) -> Record:
    annotations = [
        label
        | make_annotation(
            encode_mask(turn_upright(decode_mask(label["segmentation"]), orientation)),
            label["category_id"],
            label["iscrowd"],
        )
        for label in record["annotations"]
    ]
    size = {"height": record["width"], "width": record["height"]} if orientation >= 5 else {}
    return record | size | {"annotations": annotations}
