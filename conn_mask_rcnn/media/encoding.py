"""Pictures as PNG, WebP or JPEG files."""

import os
import struct
import zlib
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import atomic_path
from conn_mask_rcnn.media.colours import to_srgb

Dpi = tuple[float, float]

_METRES_PER_INCH = 0.0254
_MAX_COPIED_BYTES = 300_000_000
_TO_OPENCV_ORDER = {3: cv2.COLOR_RGB2BGR, 4: cv2.COLOR_RGBA2BGRA}
_PNG_HEADER_BYTES = 33
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 1},
    "WEBP": {"quality": 90, "method": 1},
    "JPEG": {"quality": 95, "subsampling": 0},
}
_FORMATS_WITH_PROFILE = "PNG", "JPEG", "WEBP", "TIFF", "AVIF", "HEIF"
_LONGEST_SIDES = {"WEBP": 16_383, "JPEG": 65_500}


class TaggedImage(Image.Image):
    """A PIL image that is saved with the colour profile and dpi of its `info`.

    Pillow by itself writes the profile to only some formats, and the dpi to none. A format that
    holds no profile gets sRGB, and a JPEG gets white where the image is transparent.
    """

    def save(self, fp: Any, format: str | None = None, **params: Any) -> None:
        image: Image.Image = self
        kind = (format or _format_by_name(fp)).upper()
        if kind == "JPEG" and image.mode == "RGBA":
            image = _on_white(image)
        if image.mode in ("RGB", "RGBA") and (profile := image.info.get("icc_profile")):
            if kind in _FORMATS_WITH_PROFILE:
                params.setdefault("icc_profile", profile)
            else:
                image = _in_srgb(image, profile)
        if dpi := params.get("dpi", self.info.get("dpi")):
            params["dpi"] = dpi
            # WebP, AVIF and HEIC have no other place for it.
            if not params.get("exif"):
                params["exif"] = _resolution_tags(dpi).tobytes()
        Image.Image.save(image, fp, format, **params)

    def _new(self, im: Any) -> Image.Image:
        """So that what `convert`, `resize` or `crop` return is saved in the same way."""
        derived = super()._new(im)
        derived.__class__ = TaggedImage
        return derived


def tagged_image(pixels: np.ndarray, icc_profile: bytes | None, dpi: Dpi | None) -> Image.Image:
    """uint8 (H, W), RGB (H, W, 3) or RGBA (H, W, 4), as an image whose `save` keeps these."""
    image = Image.fromarray(pixels)
    image.__class__ = TaggedImage  # Pillow has no constructor for a subclass
    if icc_profile:
        image.info["icc_profile"] = icc_profile
    if dpi:
        image.info["dpi"] = dpi
    return image


def encode_picture(
    file: IO[bytes],
    pixels: np.ndarray,
    suffix: str = ".png",
    icc_profile: bytes | None = None,
    dpi: Dpi | None = None,
    quality: int | None = None,
) -> None:
    """Write uint8 (H, W), RGB (H, W, 3) or RGBA (H, W, 4).

    A `quality` from 1 to 100 is for JPEG and WebP.
    """
    kind = Image.registered_extensions()[suffix.lower()]
    if max(pixels.shape[:2]) > _LONGEST_SIDES.get(kind, 2**31):
        raise UserError(f"{kind} takes no side of over {_LONGEST_SIDES[kind]:,} pixels: use PNG")
    # OpenCV's PNG is several times faster, but needs a copy in its own order of channels.
    if kind != "PNG" or pixels.size > _MAX_COPIED_BYTES:
        options = _SAVE_OPTIONS[kind] | {"lossless": pixels.ndim == 2}
        if quality is not None:
            options["quality"] = quality
        tagged_image(pixels, icc_profile, dpi).save(file, kind, **options)
        return
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, _TO_OPENCV_ORDER[pixels.shape[2]])
    png = cv2.imencode(".png", pixels)[1].data
    file.write(png[:_PNG_HEADER_BYTES])
    if icc_profile:
        PngImagePlugin.putchunk(file, b"iCCP", b"ICC Profile\0\0", zlib.compress(icc_profile))
    if dpi:
        per_metre = (round(dots / _METRES_PER_INCH) for dots in dpi)
        PngImagePlugin.putchunk(file, b"pHYs", struct.pack(">IIB", *per_metre, 1))
    file.write(png[_PNG_HEADER_BYTES:])


def write_picture(
    path: Path,
    pixels: np.ndarray,
    icc_profile: bytes | None = None,
    dpi: Dpi | None = None,
    quality: int | None = None,
) -> None:
    """In the format that the suffix names."""
    with atomic_path(path, durable=False) as scratch, scratch.open("wb") as file:
        encode_picture(file, pixels, path.suffix, icc_profile, dpi, quality)


def _format_by_name(file: Any) -> str:
    """The format that Pillow takes for a path or an open file, or "" if there is none."""
    name = file if isinstance(file, str | bytes | os.PathLike) else str(getattr(file, "name", ""))
    return Image.registered_extensions().get(Path(os.fsdecode(name)).suffix.lower(), "")


def _on_white(image: Image.Image) -> Image.Image:
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    flat.info = image.info
    return flat


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    pixels = np.array(image)
    pixels[..., :3] = to_srgb(pixels[..., :3], profile)
    return Image.fromarray(pixels)


def _resolution_tags(dpi: Dpi) -> Image.Exif:
    exif = Image.Exif()
    exif[ExifTags.Base.XResolution], exif[ExifTags.Base.YResolution] = dpi
    exif[ExifTags.Base.ResolutionUnit] = 2  # inches
    return exif
