"""Images of more than 8 bits, as 8-bit levels."""

from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image

from conn_mask_rcnn.media.decoding import header_field

# The depths at which sensors write into 16 bits, by their highest value.
_SENSOR_BITS = {2**bits - 1: bits for bits in (10, 12, 14)}


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def is_deep_colour(image: Image.Image) -> bool:
    """Whether Pillow will keep only the upper 8 of 16 bits. Ask before the image is loaded."""
    tiles = getattr(image, "tile", ())
    return image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in tiles)


def stated_bits(image: Image.Image) -> int:
    """How many of 16 bits the file says that it uses. Ask before the image is loaded."""
    if image.format == "PNG":
        return (header_field(image, b"sBIT", "B") or (16,))[0]
    tags = getattr(image, "tag_v2", {})
    highest = np.max(tags.get(ExifTags.Base.MaxSampleValue, 0))
    return _SENSOR_BITS.get(highest, tags.get(ExifTags.Base.BitsPerSample, (16,))[0])


def read_deep_colours(file: IO[bytes], image: Image.Image) -> np.ndarray | None:
    """uint16 RGB (H, W, 3) of the loaded image's file, or None if OpenCV does not read that."""
    file.seek(0)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    if values is None or values.dtype != np.uint16:
        return None
    # OpenCV scrambles a TIFF that stores its channels one after the other.
    return values if np.array_equal(values // 256, np.asarray(image)[..., :3]) else None


def as_stated(values: np.ndarray, image: Image.Image, bits: int) -> np.ndarray:
    """The deep `values` of this image as uint8, with white where its `stated_bits` put it."""
    # Floats and 32-bit integers have no white. Pillow gives a PGM's 16 bits in 32.
    if values.dtype.itemsize != 2 and image.format != "PPM":
        return stretched(values)
    if image.format == "PNG" and _is_scaled_up(values, bits):
        bits = 16
    levels = _to_bytes(values >> max(0, bits - 8))
    is_negative = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    return ~levels if is_negative else levels


def _is_scaled_up(values: np.ndarray, bits: int) -> bool:
    """PNG asks for fewer bits to be scaled up to 16, but cameras also store them as they are."""
    if not 8 < bits < 16 or values.max() >= 2**bits:
        return True
    step = 2 ** (16 - bits)  # in a dark picture, scaling leaves the bits below this near 0
    return bool((values % step).max() < step // 2)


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
