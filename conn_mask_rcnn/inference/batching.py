"""Cutting a stream of images into batches that fit in memory."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from PIL import Image

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.decoding import open_image
from conn_mask_rcnn.media.images import ImageSource, in_memory

_BATCH_PIXELS = 8_400_000
# Beyond this, a photo is the only one in memory.
_GIANT_PIXELS = 30_000_000


def is_giant(pixels: int) -> bool:
    return pixels > _GIANT_PIXELS


def detached(source: ImageSource) -> ImageSource:
    """The image as it is now, though its owner may go on to close the file or refill the array."""
    return source.copy() if isinstance(source, np.ndarray) else in_memory(source)


def split_batches(
    images: Iterable[ImageSource], size: int
) -> Iterator[tuple[list[ImageSource], int]]:
    """Batches of up to `size` images, each with its number of pixels."""
    batch: list[ImageSource] = []
    total = 0
    for image in map(detached, images):
        pixels = _count_pixels(image)
        if batch and (len(batch) == size or total + pixels > _BATCH_PIXELS):
            yield batch, total
            batch, total = [], 0
        batch.append(image)
        total += pixels
    if batch:
        yield batch, total


def one_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each handed on once the next has been set going."""
    waiting = next(items, None)
    while waiting is not None:
        current, waiting = waiting, next(items, None)
        yield current


def _count_pixels(source: ImageSource) -> int:
    """Without decoding. What cannot be read counts 0, and is reported when it is decoded."""
    if isinstance(source, np.ndarray):
        return source.size // 3
    if isinstance(source, str | os.PathLike | io.BytesIO | Image.Image):
        with suppress(UserError), open_image(source) as image:
            return image.width * image.height
    return 0
