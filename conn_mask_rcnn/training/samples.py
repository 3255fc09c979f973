"""Decoding training images and their labels onto canvases of one size."""

from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

from conn_mask_rcnn.datasets.coco import Record
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.masks import split_components
from conn_mask_rcnn.media.rle import decode_mask
from conn_mask_rcnn.networks.structures import UNOWNED


class Canvases(NamedTuple):
    """Decoded images, each in the top left corner of a square."""

    pixels: Tensor  # (N, S, S, 4) uint8: RGB, and the labels of `Batch`
    sizes: Tensor  # (N, 2) float32 width and height
    classes: Tensor  # (N, 256) int64
    merged: Tensor  # (N,) bool
    grouping_only: Tensor  # (N,) bool


class Sample(NamedTuple):
    record: Record
    # Split a binary mask into components of at least this share of the image. None: do not.
    min_component_area: float | None = None
    merged: bool = False
    grouping_only: bool = False


def read_record_photo(record: Record) -> np.ndarray:
    """The record's uint8 (H, W, 3) photo, which must still have the size of its masks."""
    photo = read_image(record["file_name"])
    if photo.shape[:2] != (record["height"], record["width"]):
        raise UserError(
            f"{record['file_name']}: it is {photo.shape[1]} x {photo.shape[0]}, but was "
            f"{record['width']} x {record['height']} when converted. Convert the dataset again"
        )
    return photo


def decode_sample(sample: Sample, side: int) -> tuple[np.ndarray, ...]:
    """One row of each field of `Canvases`. An image is shrunk only if it is larger than `side`."""
    photo = read_record_photo(sample.record)
    shrink = min(1.0, side / max(photo.shape[:2]))
    height, width = (max(1, round(length * shrink)) for length in photo.shape[:2])
    if shrink < 1:
        photo = cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA)
    labels = np.zeros((height, width), np.uint8)
    instances = []
    for annotation in sample.record["annotations"]:
        mask = _shrink_mask(decode_mask(annotation["segmentation"]), width, height)
        labels[mask] = UNOWNED
        if sample.min_component_area is not None:
            instances += [(part, 0) for part in split_components(mask, sample.min_component_area)]
        elif not annotation["iscrowd"]:
            instances.append((mask, annotation["category_id"]))
    # Largest first, so that where masks overlap the smaller one stays whole.
    instances.sort(key=lambda instance: -np.count_nonzero(instance[0]))
    classes = np.zeros(UNOWNED + 1, np.int64)
    for number, (mask, category) in enumerate(instances[: UNOWNED - 1], start=1):
        labels[mask], classes[number] = number, category
    pixels = cv2.copyMakeBorder(
        cv2.merge([photo, labels]), 0, side - height, 0, side - width, cv2.BORDER_CONSTANT
    )
    size = np.array([width, height], np.float32)
    return pixels, size, classes, np.array(sample.merged), np.array(sample.grouping_only)


def _shrink_mask(mask: np.ndarray, width: int, height: int) -> np.ndarray:
    """Keep the pixels that are half covered, and the ridges of lines too thin to cover any."""
    if mask.shape == (height, width):
        return mask
    coverage = cv2.resize(mask.view(np.uint8) * 255, (width, height), interpolation=cv2.INTER_AREA)
    strongest_nearby = cv2.dilate(coverage, np.ones((3, 3), np.uint8))
    return coverage > strongest_nearby // 2
