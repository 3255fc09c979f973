"""Opening image files with Pillow: the formats, the limits, and errors that name the file."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError
from pillow_heif import register_heif_opener

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.listing import UNREAD_SUFFIXES

# A phone's 200 MP sensor gives 16,320 x 12,240.
MAX_PIXELS = 210_000_000

# Pillow's plugins report a damaged file in all of these ways.
_DECODING_ERRORS = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error)
_EXIF_ERRORS = (SyntaxError, ValueError, TypeError, struct.error)
_INCHES = {2: 1, 3: 1 / 2.54}  # by EXIF's unit of resolution
_HEADER_BYTES = 1 << 16
_PILLOWS_OWN_LIMIT = 2**30 // 12
# By EXIF orientation. `ImageOps.exif_transpose` also rewrites the EXIF, and fails on a bad tag.
_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# Pillow has these limits only for the whole process. One that the program has set stays.
if Image.MAX_IMAGE_PIXELS == _PILLOWS_OWN_LIMIT:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
# One chunk, such as a colour profile or XMP, may take what Pillow allows for all of them.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


@contextmanager
def open_image(
    source: str | os.PathLike[str] | io.BytesIO | Image.Image,
    formats: tuple[str, ...] | None = None,
) -> Iterator[Image.Image]:
    """Open an image without decoding it. Any failure to decode it in the block is a UserError.

    A file in memory must have a `name`. `formats` are the only ones of Pillow's that are tried.
    """
    if isinstance(source, Image.Image):
        name = getattr(source, "filename", "") or "the PIL image"
        check_size(name, *source.size)
        with _naming_errors(name):
            yield source
        return
    name = source.name if isinstance(source, io.BytesIO) else source
    if (suffix := Path(name).suffix.lower()) in UNREAD_SUFFIXES:
        raise UserError(f"{name}: {suffix} files are not read. Export it as JPEG, PNG or TIFF")
    # Given a name, Pillow maps raw TIFFs into memory and scrambles the rotated ones.
    with (
        _naming_errors(name),
        nullcontext(source) if isinstance(source, io.BytesIO) else Path(source).open("rb") as file,
        Image.open(file, formats=formats) as image,
    ):
        check_size(name, *image.size)
        yield image


@contextmanager
def open_upright(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    """Decode an image in its own mode, turned as its EXIF orientation says."""
    with open_image(path) as image:
        image.load()
        turn = _TRANSPOSITIONS.get(orientation_of(image))
        upright = image if turn is None else image.transpose(turn)
        upright.format = image.format
        yield upright


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8. It is 1 for upright pixels, and where EXIF is garbled."""
    try:
        tag = image.getexif().get(ExifTags.Base.Orientation)
    except _EXIF_ERRORS:
        return 1
    return tag if isinstance(tag, int) and 1 <= tag <= 8 else 1


def resolution_of(image: Image.Image) -> tuple[float, float] | None:
    """The dots per inch across and down the upright picture, if the file states them."""
    dpi = image.info.get("dpi")
    with suppress(*_EXIF_ERRORS):
        exif = image.getexif()
        if dpi is None and (inches := _INCHES.get(exif.get(ExifTags.Base.ResolutionUnit, 2))):
            across = exif.get(ExifTags.Base.XResolution, 0)
            dpi = across / inches, exif.get(ExifTags.Base.YResolution, across) / inches
    # Pillow gives 1 for a TIFF that states none, and a JPEG holds no more than 16 bits.
    if dpi is None or not all(1 < dots < 2**16 for dots in dpi):
        return None
    across, down = map(float, dpi)
    return (down, across) if orientation_of(image) >= 5 else (across, down)


def header_field(image: Image.Image, marker: bytes, layout: str) -> tuple[int, ...] | None:
    """The numbers after a marker that Pillow passes over. Ask before the image is loaded."""
    file = getattr(image, "fp", None)
    if file is None or file.closed:
        return None
    position = file.tell()
    file.seek(0)
    _, _, rest = file.read(_HEADER_BYTES).partition(marker)
    file.seek(position)
    return struct.unpack_from(layout, rest) if len(rest) >= struct.calcsize(layout) else None


def turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of (H, W, ...) pixels, turned in the way that a photo of this orientation is."""
    pixels = pixels.swapaxes(0, 1) if orientation >= 5 else pixels
    return pixels[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def has_more_frames(image: Image.Image) -> bool:
    """Whether further pages or frames follow. Those of a JPEG are previews and gain maps."""
    return image.format != "MPO" and getattr(image, "is_animated", False)


def check_size(name: object, width: int, height: int) -> None:
    if min(width, height) < 1:
        raise UserError(f"{name}: {width} x {height} holds no pixels")
    if width * height > MAX_PIXELS:
        raise UserError(
            f"{name}: {width} x {height} is more than the limit of {MAX_PIXELS:,} pixels"
        )


@contextmanager
def _naming_errors(name: object) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Image.DecompressionBombError as error:
        raise UserError(f"{name}: more than the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UserError(f"{name}: not an image, or in a format that cannot be read") from error
    except _DECODING_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"truncated or damaged image ({error})"
        raise UserError(f"{name}: {cause}") from error
