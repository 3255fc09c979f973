"""Pictures as PNG, WebP or JPEG files."""

import zlib
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import atomic_path

_MAX_COPIED_BYTES = 300_000_000
_TO_OPENCV_ORDER = {3: cv2.COLOR_RGB2BGR, 4: cv2.COLOR_RGBA2BGRA}
_PNG_HEADER_BYTES = 33
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 1},
    "WEBP": {"quality": 90, "method": 1},
    "JPEG": {"quality": 95, "subsampling": 0},
}
_LONGEST_SIDES = {"WEBP": 16_383, "JPEG": 65_500}


def encode_picture(
    file: IO[bytes],
    pixels: np.ndarray,
    suffix: str = ".png",
    icc_profile: bytes | None = None,
    software: str = "",
) -> None:
    """Write uint8 (H, W), RGB (H, W, 3) or RGBA (H, W, 4). `software` goes into its EXIF."""
    kind, exif = Image.registered_extensions()[suffix.lower()], Image.Exif()
    if max(pixels.shape[:2]) > _LONGEST_SIDES.get(kind, 2**31):
        raise UserError(f"{kind} takes no side of over {_LONGEST_SIDES[kind]:,} pixels: use PNG")
    exif[ExifTags.Base.Software] = software
    tags = exif.tobytes() if software else b""
    # OpenCV's PNG is several times faster, but needs a copy in its own order of channels.
    if kind != "PNG" or pixels.size > _MAX_COPIED_BYTES:
        options = _SAVE_OPTIONS[kind] | {"lossless": pixels.ndim == 2, "exif": tags}
        Image.fromarray(pixels).save(file, kind, icc_profile=icc_profile, **options)
        return
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, _TO_OPENCV_ORDER[pixels.shape[2]])
    png = cv2.imencode(".png", pixels)[1].data
    file.write(png[:_PNG_HEADER_BYTES])
    if icc_profile:
        PngImagePlugin.putchunk(file, b"iCCP", b"ICC Profile\0\0", zlib.compress(icc_profile))
    if tags:
        PngImagePlugin.putchunk(file, b"eXIf", tags.removeprefix(b"Exif\0\0"))
    file.write(png[_PNG_HEADER_BYTES:])


def write_picture(
    path: Path, pixels: np.ndarray, icc_profile: bytes | None = None, software: str = ""
) -> None:
    """In the format that the suffix names."""
    with atomic_path(path, durable=False) as scratch, scratch.open("wb") as file:
        encode_picture(file, pixels, path.suffix, icc_profile, software)
