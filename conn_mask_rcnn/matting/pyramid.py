"""A photo at its own size and at each half of it, down to where a network takes it whole."""

import cv2
import numpy as np

from conn_mask_rcnn.media.images import Photo

# A photo of up to this many pixels has no smaller copy.
BASE_PIXELS = 1_000_000
# Mattes are worked out at up to this many pixels, and interpolated beyond. It bounds the memory.
MATTE_PIXELS = 26_000_000


def build_pyramid(photo: Photo) -> list[np.ndarray]:
    """The copies of up to MATTE_PIXELS, smallest first, each uint8 (h, w, 3) as a model sees it."""
    photo = photo.for_model()
    levels: list[np.ndarray] = []
    while True:
        if (pixels := photo.pixels.size // 3) <= MATTE_PIXELS:
            levels.insert(0, photo.flattened())
        if pixels <= BASE_PIXELS:
            return levels
        photo = Photo(halved(photo.pixels), None if photo.alpha is None else halved(photo.alpha))


def largest_within(levels: list[np.ndarray], pixels: int) -> int:
    """The position of the largest level of no more than `pixels`, or else of the smallest."""
    return max(0, sum(level.size // 3 <= pixels for level in levels) - 1)


def halved(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    # At half size, bilinear averages the same four pixels as INTER_AREA, and is fast for odd sides.
    return cv2.resize(pixels, ((width + 1) // 2, (height + 1) // 2))
