"""The one image reader, shared by conversion, training, prediction and scoring."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from conn_mask_rcnn.errors import UserError

ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray

# Just below the size at which Pillow suspects a decompression bomb.
MAX_PIXELS = 89_000_000
JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif"})
# Pillow needs a plugin for HEIC. It is listed so that such photos are reported, not passed over.
IMAGE_SUFFIXES = JPEG_SUFFIXES | {
    ".heic",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
}

_BAND_PIXELS = 1 << 20
# Pillow's plugins report a damaged file in all of these ways.
_DECODING_ERRORS = (OSError, SyntaxError, ValueError, EOFError, struct.error)


def read_image(source: ImageSource) -> np.ndarray:
    """Return a photo as upright RGB: uint8 (H, W, 3), writable and C-contiguous.

    Alpha is dropped. An array that already has this form is returned without a copy.
    """
    if isinstance(source, np.ndarray):
        return _checked_array(source)
    if isinstance(source, Image.Image):
        name = getattr(source, "filename", "") or "the PIL image"
        with _naming_errors(name):
            _check_size(name, source.width, source.height)
            return to_array(ImageOps.exif_transpose(source), "RGB")
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"expected a path, a PIL image or an array, got {type(source).__name__}")
    with open_upright(source) as image:
        return to_array(image, "RGB")


def read_grey(path: str | os.PathLike[str]) -> np.ndarray:
    """Return the brightness of an image, such as a saliency map: upright uint8 (H, W)."""
    with open_upright(path) as image:
        return to_array(image, "L")


def read_alpha_and_profile(path: Path) -> tuple[np.ndarray | None, bytes | None]:
    """What `read_image` leaves out: upright uint8 (H, W) alpha, and an RGB photo's ICC profile."""
    with open_image(path) as image:
        profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "P") else None
        if not image.has_transparency_data:
            return None, profile
        ImageOps.exif_transpose(image, in_place=True)
        rgba = image if image.mode == "RGBA" else image.convert("RGBA")
        return np.asarray(rgba.getchannel("A")), profile


@contextmanager
def open_image(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    """Open an image without decoding it. Any failure to decode it in the block is a UserError."""
    # Given a name, Pillow maps raw TIFFs into memory and scrambles the rotated ones.
    with _naming_errors(path), Path(path).open("rb") as file, Image.open(file) as image:
        _check_size(path, image.width, image.height)
        yield image


@contextmanager
def open_upright(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    """Decode an image in its own mode, turned as its EXIF orientation says."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        yield image


def to_array(image: Image.Image, mode: str) -> np.ndarray:
    """Return "RGB" as uint8 (H, W, 3), or "L" as uint8 (H, W), dropping any alpha.

    A large photo is converted band by band, so that it is never held three times over.
    """
    image = _to_eight_bits(image)
    width, height = image.size
    if width * height <= _BAND_PIXELS:
        return np.array(_convert(image, mode))
    array = np.empty((height, width, 3) if mode == "RGB" else (height, width), np.uint8)
    rows = max(1, _BAND_PIXELS // width)
    for top in range(0, height, rows):
        band = image.crop((0, top, width, min(top + rows, height)))
        array[top : top + rows] = np.asarray(_convert(band, mode))
    return array


def inspect_photo(path: Path) -> tuple[tuple[int, int], int]:
    """Check that a photo decodes to its end, and return its upright (H, W) and EXIF orientation.

    Orientations go from 1 to 8, where 1 means that the pixels are stored upright.
    """
    with open_image(path) as image:
        tag = image.getexif().get(ExifTags.Base.Orientation)
        orientation = tag if isinstance(tag, int) and 1 <= tag <= 8 else 1
        height, width = image.height, image.width
        if image.draft("L", (1, 1)):  # A JPEG is read through much faster at an eighth of its size.
            image.load()
            return ((width, height) if orientation >= 5 else (height, width)), orientation
        ImageOps.exif_transpose(image, in_place=True)
        return (image.height, image.width), orientation


def turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turn (H, W) pixels in the way that a photo of this EXIF orientation is turned."""
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


def is_image_file(path: str | os.PathLike[str]) -> bool:
    """Whether the name is an image's. Hidden files, such as macOS's `._a.jpg`, are not."""
    path = Path(path)
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_junk(path.name)


def is_junk(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or left behind by an archiver or a NAS."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def list_images(folder: Path, recursive: bool = False) -> list[Path]:
    """The images in `folder`, sorted, without hidden files and folders."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    images = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        if not entry.is_dir():
            images += [path] if is_image_file(path) else []
        elif recursive and not is_junk(entry.name) and not _links_to_ancestor(path):
            images += list_images(path, recursive=True)
    return images


def _links_to_ancestor(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(up) for up in folder.absolute().parents)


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


def _check_size(name: object, width: int, height: int) -> None:
    if width * height == 0:
        raise UserError(f"{name}: {width} x {height} holds no pixels")
    if width * height > MAX_PIXELS:
        raise UserError(
            f"{name}: {width} x {height} is more than the limit of {MAX_PIXELS:,} pixels"
        )


def _checked_array(array: np.ndarray) -> np.ndarray:
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
        raise UserError(
            "an image array must be RGB uint8 of shape (height, width, 3), "
            f"got {array.dtype} of shape {array.shape}"
        )
    _check_size("the image array", array.shape[1], array.shape[0])
    return np.require(array, requirements=["C_CONTIGUOUS", "WRITEABLE"])


def _convert(image: Image.Image, mode: str) -> Image.Image:
    if image.mode == "P":  # Pillow warns when it drops a palette's transparency in one step.
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep greyscale to 8 bits, where Pillow's own conversion would clip it."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    values = np.asarray(image)
    peak = np.nanmax(values)
    if peak > 255:
        values = values >> 8 if image.mode != "F" else values / 257
    elif peak <= 1 and image.mode == "F":
        values = np.rint(values * 255)
    return Image.fromarray(np.nan_to_num(values).clip(0, 255).astype(np.uint8))
