"""Carrying colours between sRGB and an ICC profile, with LittleCMS."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_SRGB = ImageCms.createProfile("sRGB")
# By a profile's colour space: the mode that it describes, and the modes that can be put in it.
_MODES = {
    "RGB ": ("RGB", ("RGB", "RGBA", "RGBX", "P", "PA", "L", "LA")),
    "GRAY": ("L", ("L", "LA")),
    "CMYK": ("CMYK", ("CMYK",)),
}


def is_working_space(profile: bytes) -> bool:
    """Whether a result can stay in this profile: it is for RGB, and other colours can enter it."""
    opened = _open(profile)
    if opened is None:
        return False
    return opened.xcolor_space == "RGB " and opened.device_class in ("mntr", "spac")


@lru_cache(maxsize=8)
def transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is broken or does not fit the mode. Viewers pass over those too."""
    opened = _open(profile)
    if opened is None or opened.xcolor_space not in _MODES:
        return None
    described, fitting = _MODES[opened.xcolor_space]
    if mode not in fitting:
        return None
    try:
        return ImageCms.buildTransform(opened, _SRGB, described, "RGB")
    except ImageCms.PyCMSError:
        return None


def to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """uint8 (H, W, 3) in an RGB profile, as the sRGB values that look the same."""
    transform = transform_to_srgb(profile, "RGB") if profile else None
    return pixels if transform is None else np.array(transform.apply(Image.fromarray(pixels)))


def from_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """uint8 (H, W, 3) in sRGB, as the values that look the same in a working space."""
    if profile is None:
        return pixels
    return np.array(_transform_from_srgb(profile).apply(Image.fromarray(pixels)))


@lru_cache(maxsize=8)
def _transform_from_srgb(profile: bytes) -> ImageCms.ImageCmsTransform:
    intent = ImageCms.Intent.RELATIVE_COLORIMETRIC
    return ImageCms.buildTransform(_SRGB, io.BytesIO(profile), "RGB", "RGB", intent)


def _open(profile: bytes) -> ImageCms.core.CmsProfile | None:
    try:
        return ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile
    except OSError:
        return None
