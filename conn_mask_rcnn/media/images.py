"""The one photo reader, shared by conversion, training and prediction."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media import depth
from conn_mask_rcnn.media.colours import is_working_space, transform_to_srgb
from conn_mask_rcnn.media.decoding import (
    check_size,
    has_more_frames,
    open_image,
    orientation_of,
    resolution_of,
    turn_upright,
)
from conn_mask_rcnn.media.profiles import stated_profile

ImageSource = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray
)

_BAND_PIXELS = 1 << 17  # such a band stays in the cache while it is copied
# What shows must be at least this bright, out of 255, to be put on black and not on white.
_BRIGHT = 192
# A deep photo that stays below this, out of 255, leaves at least two of its bits unused.
_DIM = 64


@dataclass(frozen=True, eq=False)
class Photo:
    """
    Attributes:
        pixels: uint8 (H, W, 3) upright RGB, writable and C-contiguous.
        alpha: uint8 (H, W), or None for an opaque photo. `pixels` are black where it is 0.
        profile: The ICC profile that `pixels` are in, or None for sRGB.
        has_more_frames: The file has further pages or frames, which are not read.
        dpi: Dots per inch across and down, if the file states them.
        brightened: `pixels` stretched, for a deep photo that is too dark for a model.
    """

    pixels: np.ndarray
    alpha: np.ndarray | None = None
    profile: bytes | None = None
    has_more_frames: bool = False
    dpi: tuple[float, float] | None = None
    brightened: np.ndarray | None = None

    def for_model(self) -> "Photo":
        """The photo that a model is given. No result shows these pixels."""
        return self if self.brightened is None else Photo(self.brightened, self.alpha)

    def flattened(self) -> np.ndarray:
        """uint8 (H, W, 3), on a ground that sets off what is not transparent."""
        if self.alpha is None:
            return self.pixels
        is_bright = np.mean(cv2.mean(self.pixels, self.alpha)[:3]) >= _BRIGHT
        flat = Image.new("RGB", self.alpha.shape[::-1], "black" if is_bright else "white")
        flat.paste(Image.fromarray(self.pixels), mask=Image.fromarray(self.alpha))
        return np.array(flat)


class Inspection(NamedTuple):
    shape: tuple[int, int]  # upright (H, W)
    orientation: int
    has_more_frames: bool


def read_photo(source: ImageSource) -> Photo:
    """An array that already has the form of `Photo.pixels` is taken without a copy."""
    if isinstance(source, np.ndarray):
        return Photo(_checked_array(source))
    source = in_memory(source)
    if not isinstance(source, str | os.PathLike | io.BytesIO | Image.Image):
        raise UserError(
            "expected a path, bytes, an open file, a PIL image or an array, "
            f"got {type(source).__name__}"
        )
    with open_image(source) as image:
        return _decode(image)


def _decode(image: Image.Image) -> Photo:
    # Loading makes Pillow forget these.
    deep_file = getattr(image, "fp", None) if depth.is_deep_colour(image) else None
    bits, profile, dpi = depth.stated_bits(image), stated_profile(image), resolution_of(image)
    image.load()
    turn, deep = orientation_of(image), None
    if depth.is_deep_grey(image):
        deep = np.asarray(image)
    elif deep_file and not deep_file.closed and np.max(image.getextrema()[:3]) < _DIM:
        deep = depth.read_deep_colours(deep_file, image)
    shown = image if deep is None else Image.fromarray(depth.as_stated(deep, image, bits))
    to_rgb, profile = _rgb_converter(shown.mode, profile)
    pixels, brightened = _in_bands(shown, to_rgb, turn), None
    if (alpha := alpha_channel(image, turn)) is not None:
        pixels[alpha == 0] = 0
    if deep is not None and pixels.max() < _DIM:
        brightened = _in_bands(Image.fromarray(depth.stretched(deep)), _plain_rgb, turn)
    return Photo(pixels, alpha, profile, has_more_frames(image), dpi, brightened)


def is_one_image(source: object) -> bool:
    """Whether it stands for a single image, though it may be iterable."""
    kinds = str, os.PathLike, bytes, bytearray, memoryview, Image.Image, np.ndarray
    return isinstance(source, kinds) or hasattr(source, "read")


def in_memory(source: Any) -> ImageSource:
    """Bytes, or what is left of an open file, as a file that can be read again and again."""
    if isinstance(source, bytes | bytearray | memoryview):
        return _ReadFile(source)
    if not hasattr(source, "read") or isinstance(source, _ReadFile):
        return source
    name = getattr(source, "name", None)
    name = name if isinstance(name, str) else "the open file"
    if isinstance(source, io.TextIOBase):
        raise UserError(f"{name} is open as text: open it with 'rb'")
    # People often hand over a buffer that they have just written, without rewinding it.
    file = _ReadFile(source.getvalue() if isinstance(source, io.BytesIO) else source.read())
    file.name = name
    return file


class _ReadFile(io.BytesIO):
    name = "the image's bytes"


def read_image(source: ImageSource) -> np.ndarray:
    """A photo as a model sees it: upright uint8 (H, W, 3) RGB, writable and C-contiguous."""
    return read_photo(source).for_model().flattened()


def inspect_photo(path: Path) -> Inspection:
    """Check that a photo decodes to its end."""
    with open_image(path) as image:
        (width, height), stated = image.size, orientation_of(image)
        image.draft("L", (1, 1))  # A JPEG is read through much faster at an eighth of its size.
        image.load()
        # Pillow turns a TIFF by itself, and libheif a HEIC. Their sizes are upright already.
        shape = (width, height) if orientation_of(image) >= 5 else (height, width)
        stated = image.info.get("original_orientation") or stated
        return Inspection(shape, stated, has_more_frames(image))


def to_array(image: Image.Image, mode: str) -> np.ndarray:
    """Return "RGB" as uint8 (H, W, 3), or "L" as uint8 (H, W), dropping any alpha.

    This is for masks and maps: it ignores profiles, and stretches deep grey.
    """
    if depth.is_deep_grey(image):
        image = Image.fromarray(depth.stretched(np.asarray(image)))
    return _in_bands(image, lambda band: _convert(band, mode))


def alpha_channel(image: Image.Image, orientation: int = 1) -> np.ndarray | None:
    """uint8 (H, W), or None where the image is wholly opaque."""
    alpha = _in_bands(image, _alpha_of, orientation) if image.has_transparency_data else None
    return None if alpha is None or alpha.min() == 255 else alpha


def _in_bands(
    image: Image.Image, convert: Callable[[Image.Image], Image.Image], orientation: int = 1
) -> np.ndarray:
    """The converted image as an upright array. A large one is never held three times over."""
    width, height = image.size
    rows = max(1, _BAND_PIXELS // width)
    if height <= rows:
        return np.array(turn_upright(np.asarray(convert(image)), orientation), order="C")
    channels = np.asarray(convert(image.crop((0, 0, 1, 1)))).shape[2:]
    upright = np.empty((*(image.size if orientation >= 5 else (height, width)), *channels), "u1")
    # Only the two quarter turns do not undo themselves.
    as_stored = turn_upright(upright, {6: 8, 8: 6}.get(orientation, orientation))
    for top in range(0, height, rows):
        band = image.crop((0, top, width, min(top + rows, height)))
        as_stored[top : top + rows] = np.asarray(convert(band))
    return upright


def _rgb_converter(
    mode: str, profile: bytes | None
) -> tuple[Callable[[Image.Image], Image.Image], bytes | None]:
    """The way to RGB, and the profile that it ends in. That is sRGB where none can be kept."""
    transform = transform_to_srgb(profile, mode) if profile else None
    if profile is None or transform is None:
        return _plain_rgb, None
    if is_working_space(profile):
        return _plain_rgb, profile
    return lambda image: transform.apply(_convert(image, transform.input_mode)), None


def _plain_rgb(image: Image.Image) -> Image.Image:
    return _convert(image, "RGB")


def _alpha_of(image: Image.Image) -> Image.Image:
    return _convert(image, "RGBA").getchannel("A")


def _convert(image: Image.Image, mode: str) -> Image.Image:
    if image.mode == "P":  # Pillow warns when it drops a palette's transparency in one step.
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)


def _checked_array(array: np.ndarray) -> np.ndarray:
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
        raise UserError(
            "an image array must be RGB uint8 of shape (height, width, 3), "
            f"got {array.dtype} of shape {array.shape}"
        )
    check_size("the image array", array.shape[1], array.shape[0])
    return np.require(array, requirements=["C_CONTIGUOUS", "WRITEABLE"])
