"""Images of more than 8 bits, as 8-bit levels."""

from typing import IO

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin

# The depths at which sensors write into 16 bits, by their highest value.
_SENSOR_BITS = {2**bits - 1: bits for bits in (10, 12, 14)}


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def is_deep_colour(image: Image.Image) -> bool:
    """Whether Pillow will keep only the upper 8 of 16 bits. Ask before the image is loaded."""
    tiles = getattr(image, "tile", ())
    return image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in tiles)


def read_deep_colours(file: IO[bytes]) -> np.ndarray | None:
    """uint16 RGB (H, W, 3), turned as Pillow turns it, or None if OpenCV does not read that."""
    file.seek(0)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    return values if values is not None and values.dtype == np.uint16 else None


def as_stated(values: np.ndarray, image: Image.Image) -> np.ndarray:
    """The deep `values` of this image as uint8, with white where its file puts it."""
    # Floats and 32-bit integers have no white. Pillow gives a PGM's 16 bits in 32.
    if values.dtype.itemsize != 2 and image.format != "PPM":
        return stretched(values)
    tags = getattr(image, "tag_v2", {})
    bits = tags.get(TiffImagePlugin.BITSPERSAMPLE, (16,))[0]
    highest = np.max(tags.get(281, 0))  # MaxSampleValue
    levels = _to_bytes(values >> max(0, _SENSOR_BITS.get(highest, bits) - 8))
    is_negative = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0
    return ~levels if is_negative else levels


def stretched(values: np.ndarray) -> np.ndarray:
    """Deep values as uint8, from the least of 8, 10, 12... bits that holds the brightest."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    peak = values.max()
    if values.dtype.kind == "f" and peak < 2:  # from 0 to 1, give or take an overshoot
        return _to_bytes(np.rint(values * 255))
    bits = int(peak).bit_length()
    return _to_bytes(values // 2 ** max(0, bits + bits % 2 - 8))


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return values.clip(0, 255).astype(np.uint8)
