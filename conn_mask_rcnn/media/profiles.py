"""ICC profiles for files that state their colours in another way: by code, or by coordinates."""

import io
import struct
from typing import NamedTuple

import numpy as np
from PIL import Image

from conn_mask_rcnn.media.decoding import header_field

# The x and y of white, red, green and blue.
Chromaticities = tuple[float, ...]

_D65 = 0.3127, 0.3290
_SRGB = *_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06
_P3 = 0.680, 0.320, 0.265, 0.690, 0.150, 0.060
# These two tables go by the codes of ITU-T H.273, which HEIC, AVIF, PNG and video share.
_PRIMARIES: dict[int, Chromaticities] = {
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}
PQ, HLG = 16, 18

_D50 = np.array([0.9642, 1.0, 0.8249])
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_SIGNALS = np.linspace(0, 1, 1024)
_SRGB_CURVE = np.where(_SIGNALS <= 0.04045, _SIGNALS / 12.92, ((_SIGNALS + 0.055) / 1.055) ** 2.4)
# In cd/m², by ITU-R BT.2408: paper white in HDR, and the display that HLG is graded on.
_HDR_WHITE, _HLG_PEAK = 203, 1000
# Light above this share of paper white is compressed, to make room for the highlights.
_KNEE = 0.3


class _Codes(NamedTuple):
    primaries: int
    transfer: int


def stated_profile(image: Image.Image) -> bytes | None:
    """The profile of an image that is not yet loaded, or None where it is plain sRGB."""
    if embedded := image.info.get("icc_profile"):
        return embedded
    if codes := _codes_of(image):
        return profile_for_codes(*codes)
    if image.format != "PNG" or "srgb" in image.info:
        return None
    points, gamma = image.info.get("chromaticity", _SRGB), image.info.get("gamma") or 1 / 2.2
    # Writers put 1 / 2.2 for sRGB's curve.
    is_usual_curve = abs(gamma - 1 / 2.2) < 0.01
    if len(points) != len(_SRGB) or min(points[1::2]) <= 0:
        points = _SRGB
    if is_usual_curve and np.allclose(points, _SRGB, atol=0.001):
        return None
    return _matrix_profile(points, _SRGB_CURVE if is_usual_curve else _SIGNALS ** (1 / gamma))


def profile_for_codes(primaries: int, transfer: int) -> bytes | None:
    """For the codes of ITU-T H.273, or None where they mean sRGB or say nothing."""
    points = _PRIMARIES.get(primaries, _SRGB)
    if transfer in (PQ, HLG):
        # Tone mapping has no way back, so this is a profile for input alone.
        return _matrix_profile(points, _tone_curve(transfer), device_class=b"scnr")
    if transfer in _GAMMAS:
        return _matrix_profile(points, _SIGNALS ** _GAMMAS[transfer])
    return None if points is _SRGB else _matrix_profile(points, _SRGB_CURVE)


def _codes_of(image: Image.Image) -> _Codes | None:
    if nclx := image.info.get("nclx_profile"):
        return _Codes(nclx["color_primaries"], nclx["transfer_characteristics"])
    # Pillow passes over AVIF's colour box and PNG's cICP chunk. Both lie before the pixels.
    places = {"AVIF": (b"colrnclx", ">HH"), "PNG": (b"\0\0\0\4cICP", ">BB")}
    codes = header_field(image, *places[image.format]) if image.format in places else None
    return _Codes(*codes) if codes else None


def _tone_curve(transfer: int) -> np.ndarray:
    """The light, from 0 to 1, that an ordinary display gives for each HDR signal."""
    if transfer == PQ:
        power = _SIGNALS ** (32 / 2523)
        ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)
        nits = 10_000 * ratio ** (8192 / 1305)
    else:
        highlights = (np.exp((_SIGNALS - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = _HLG_PEAK * np.where(_SIGNALS <= 0.5, _SIGNALS**2 / 3, highlights) ** 1.2
    light = nits / _HDR_WHITE
    excess = np.maximum(light - _KNEE, 0) / (1 - _KNEE)
    return np.minimum(light, _KNEE) + (1 - _KNEE) * excess / (1 + excess)


def _matrix_profile(
    points: Chromaticities, curve: np.ndarray, device_class: bytes = b"mntr"
) -> bytes:
    """A profile of ICC version 2, with one curve from signal to light for all three channels."""
    name = b"RGB, as the photo states it\0"
    levels = np.rint(curve * 65535).astype(">u2")
    shared_curve = struct.pack(">4s4xI", b"curv", len(levels)) + levels.tobytes()
    red, green, blue = _colourants(points).T
    tags = {
        b"desc": struct.pack(">4s4xI", b"desc", len(name)) + name + bytes(80),
        b"cprt": b"text\0\0\0\0No copyright\0\0\0\0",
        b"wtpt": _xyz_tag(_D50),
        b"rXYZ": _xyz_tag(red),
        b"gXYZ": _xyz_tag(green),
        b"bXYZ": _xyz_tag(blue),
        **dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), shared_curve),
    }
    start = 128 + 4 + 12 * len(tags)
    table, body = struct.pack(">I", len(tags)), io.BytesIO()
    for signature, content in tags.items():
        table += struct.pack(">4sII", signature, start + body.tell(), len(content))
        body.write(content)
    size, version = start + body.tell(), 0x02100000
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x", size, version, device_class, b"RGB ", b"XYZ ", b"acsp"
    )
    return (header + _fixed_point(_D50)).ljust(128, b"\0") + table + body.getvalue()


def _colourants(points: Chromaticities) -> np.ndarray:
    """The (3, 3) matrix from linear RGB to XYZ, adapted to the D50 white that ICC works in."""
    x, y = np.reshape(points, (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y]) / y
    white, primaries = xyz[:, 0], xyz[:, 1:]
    gains = np.diag((_BRADFORD @ _D50) / (_BRADFORD @ white))
    adaptation = np.linalg.inv(_BRADFORD) @ gains @ _BRADFORD
    return adaptation @ (primaries * np.linalg.solve(primaries, white))


def _xyz_tag(xyz: np.ndarray) -> bytes:
    return b"XYZ \0\0\0\0" + _fixed_point(xyz)


def _fixed_point(values: np.ndarray) -> bytes:
    return np.rint(values * 65536).astype(">i4").tobytes()
