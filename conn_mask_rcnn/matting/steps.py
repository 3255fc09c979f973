"""One pass of a matte network over the part of a photo that lies near the outline."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from onnxruntime import InferenceSession

from conn_mask_rcnn.media.owners import square
from conn_mask_rcnn.onnx.sessions import start_session

WEIGHTS_FOLDER = Path(__file__).with_name("weights")
SIDE_MULTIPLE = 16

# How far from the outline, in pixels, the fine network may change a matte and a mask.
_FINE_REACH, _OUTLINE_REACH = 8, 3
# Alpha this near to 0 or to 255 is noise.
_NOISE = 5
_WITHOUT_NOISE = np.interp(range(256), (_NOISE, 255 - _NOISE), (0, 255)).round().astype(np.uint8)


class _Tiling(NamedTuple):
    side: int
    halo: int
    at_once: int  # their activations stay in a core's cache


_MATTE_TILES, _OUTLINE_TILES = _Tiling(64, 16, 8), _Tiling(24, 4, 64)


def coarse_step(image: np.ndarray, prior: np.ndarray, reach: int, threads: int) -> np.ndarray:
    """uint8 (H, W) alpha, from a uint8 (H, W, 3) photo and a uint8 (H, W) map of its subject.

    It differs from the map up to `reach` pixels from the outline.
    """
    alpha, zone = prior.copy(), near_outline(prior > 127, reach)
    left, top, width, height = cv2.boundingRect(zone)
    if not width:
        return alpha
    box = np.s_[top : top + height, left : left + width]
    padding = 0, -height % SIDE_MULTIPLE, 0, -width % SIDE_MULTIPLE
    tile = cv2.copyMakeBorder(cv2.merge([image[box], prior[box]]), *padding, cv2.BORDER_REFLECT)
    found = _run("coarse", tile[None], threads)[0, :height, :width]
    # It fades out towards the zone's edge, so that a long hair has no blunt end.
    share = cv2.blur(zone[box].astype(np.float32), (reach // 2 + 1,) * 2)
    share = (2 * share - 1).clip(0, 1)
    alpha[box] = cv2.blendLinear(found, prior[box], share, 1 - share)
    return alpha


def fine_step(image: np.ndarray, smaller: np.ndarray, threads: int) -> np.ndarray:
    """uint8 (H, W) alpha of a uint8 (H, W, 3) photo, from that of its copy of half the size."""
    height, width = image.shape[:2]
    prior = cv2.resize(smaller, (width, height))
    reach = max(1, round(_FINE_REACH * len(smaller) / height))
    is_near = (cv2.dilate(smaller, square(reach)) > 0) & (cv2.erode(smaller, square(reach)) < 255)
    zone = cv2.resize(is_near.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
    return _sharpened(image, prior, zone, _MATTE_TILES, threads)


def outline_step(image: np.ndarray, smaller: np.ndarray, threads: int) -> np.ndarray:
    """Like `fine_step`, but only where alpha crosses a half, which is all that a mask needs."""
    prior = cv2.resize(smaller, image.shape[1::-1])
    zone = near_outline(prior > 127, _OUTLINE_REACH)
    return _sharpened(image, prior, zone, _OUTLINE_TILES, threads)


def _sharpened(
    image: np.ndarray, prior: np.ndarray, zone: np.ndarray, tiling: _Tiling, threads: int
) -> np.ndarray:
    """`prior`, with the fine network's alpha where `zone` is not 0. Both are uint8 (H, W)."""
    side, halo, at_once = tiling
    rows_in_zone = np.stack([zone[top : top + side].max(0) for top in range(0, len(zone), side)])
    tiles_in_zone = np.maximum.reduceat(rows_in_zone, range(0, zone.shape[1], side), axis=1)
    corners = (side * np.argwhere(tiles_in_zone)).tolist()
    alpha = prior.copy()
    for start in range(0, len(corners), at_once):
        batch = corners[start : start + at_once]
        tiles = np.stack([_tile(image, prior, top, left, tiling) for top, left in batch])
        for (top, left), found in zip(batch, _run("fine", tiles, threads), strict=True):
            box = np.s_[top : top + side, left : left + side]
            rows, columns = alpha[box].shape
            cv2.copyTo(found[halo : halo + rows, halo : halo + columns], zone[box], alpha[box])
    return alpha


def near_outline(mask: np.ndarray, reach: int) -> np.ndarray:
    """uint8 (H, W): 1 within `reach` pixels of both sides of a bool (H, W) mask."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, square(reach))


def _tile(image: np.ndarray, prior: np.ndarray, top: int, left: int, tiling: _Tiling) -> np.ndarray:
    """The tile at this corner with its halo, as uint8 (S, S, 4), mirrored beyond the photo."""
    side, halo, _ = tiling
    rows, columns = (slice(max(0, start - halo), start + side + halo) for start in (top, left))
    tile = cv2.merge([image[rows, columns], prior[rows, columns]])
    above, before = max(0, halo - top), max(0, halo - left)
    below, after = side + 2 * halo - above - len(tile), side + 2 * halo - before - tile.shape[1]
    return cv2.copyMakeBorder(tile, above, below, before, after, cv2.BORDER_REFLECT)


def _run(name: str, tiles: np.ndarray, threads: int) -> np.ndarray:
    [alpha] = _session(name, threads).run(None, {"tiles": tiles})
    return cv2.LUT(alpha.reshape(len(alpha), -1), _WITHOUT_NOISE).reshape(alpha.shape)


@cache
def _session(name: str, threads: int) -> InferenceSession:
    return start_session(WEIGHTS_FOLDER / f"{name}.onnx", threads)
