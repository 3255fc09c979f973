"""One pass of a matte network over the part of a photo that lies near the outline."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from onnxruntime import InferenceSession

from conn_mask_rcnn.onnx.sessions import start_session

WEIGHTS_FOLDER = Path(__file__).with_name("weights")
SIDE_MULTIPLE = 16

# How far from the outline, in pixels, each network may change alpha.
_COARSE_REACH, _FINE_REACH = 40, 8
_TILE, _HALO = 64, 16
_TILES_AT_ONCE = 8  # their activations stay in a core's cache
# Alpha this near to 0 or to 255 is noise.
_NOISE = 5
_WITHOUT_NOISE = np.interp(range(256), (_NOISE, 255 - _NOISE), (0, 255)).round().astype(np.uint8)
# A patch inside the object is a hole only if some of it is clearer than this.
_HOLE_OPACITY = 64


def coarse_step(image: np.ndarray, prior: np.ndarray, threads: int) -> np.ndarray:
    """uint8 (H, W) alpha, from a uint8 (H, W, 3) photo and a uint8 (H, W) map of its subject."""
    alpha, is_inside = prior.copy(), prior > 127
    zone = near_outline(is_inside, _COARSE_REACH)
    left, top, width, height = cv2.boundingRect(zone)
    if not width:
        return alpha
    box = np.s_[top : top + height, left : left + width]
    padding = 0, -height % SIDE_MULTIPLE, 0, -width % SIDE_MULTIPLE
    tile = cv2.copyMakeBorder(cv2.merge([image[box], prior[box]]), *padding, cv2.BORDER_REFLECT)
    found = _run("coarse", tile[None], threads)[0, :height, :width]
    # It fades out towards the zone's edge, so that a long hair has no blunt end.
    share = cv2.blur(zone[box].astype(np.float32), (_COARSE_REACH // 2 + 1,) * 2)
    share = (2 * share - 1).clip(0, 1)
    alpha[box] = cv2.blendLinear(found, prior[box], share, 1 - share)
    _drop_islands(alpha[box], is_inside[box])
    _drop_islands(clearness := 255 - alpha[box], clearness > 255 - _HOLE_OPACITY)
    alpha[box] = 255 - clearness
    return alpha


def fine_step(image: np.ndarray, smaller: np.ndarray, threads: int) -> np.ndarray:
    """uint8 (H, W) alpha of a uint8 (H, W, 3) photo, from that of its copy of half the size."""
    height, width = image.shape[:2]
    prior = cv2.resize(smaller, (width, height))
    reach = max(1, round(_FINE_REACH * len(smaller) / height))
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    is_near = ((cv2.dilate(smaller, square) > 0) & (cv2.erode(smaller, square) < 255)).view(
        np.uint8
    )
    zone = cv2.resize(is_near, (width, height), interpolation=cv2.INTER_NEAREST)
    corners = [
        (top, left)
        for top in range(0, height, _TILE)
        for left in _TILE * np.unique(np.flatnonzero(zone[top : top + _TILE].max(0)) // _TILE)
    ]
    alpha = prior.copy()
    for start in range(0, len(corners), _TILES_AT_ONCE):
        batch = corners[start : start + _TILES_AT_ONCE]
        tiles = np.stack([_tile(image, prior, *corner) for corner in batch])
        for (top, left), found in zip(batch, _run("fine", tiles, threads), strict=True):
            box = np.s_[top : top + _TILE, left : left + _TILE]
            rows, columns = alpha[box].shape
            cv2.copyTo(found[_HALO : _HALO + rows, _HALO : _HALO + columns], zone[box], alpha[box])
    return alpha


def near_outline(mask: np.ndarray, reach: int) -> np.ndarray:
    """uint8 (H, W): 1 within `reach` pixels of both sides of a bool (H, W) mask."""
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, square)


def _drop_islands(levels: np.ndarray, anchors: np.ndarray) -> None:
    """In place, clear each connected patch of uint8 (H, W) `levels` that holds no anchor."""
    count, patches = cv2.connectedComponents(levels)
    is_anchored = np.zeros(count, bool)
    is_anchored[patches[anchors].astype(np.intp)] = True
    levels *= is_anchored.take(patches.astype(np.intp))


def _tile(image: np.ndarray, prior: np.ndarray, top: int, left: int) -> np.ndarray:
    """The tile at this corner with its halo, as uint8 (S, S, 4), mirrored beyond the photo."""
    rows, columns = (slice(max(0, start - _HALO), start + _TILE + _HALO) for start in (top, left))
    tile = cv2.merge([image[rows, columns], prior[rows, columns]])
    above, before = max(0, _HALO - top), max(0, _HALO - left)
    below, after = np.subtract(_TILE + 2 * _HALO, (above + len(tile), before + tile.shape[1]))
    return cv2.copyMakeBorder(tile, above, below, before, after, cv2.BORDER_REFLECT)


def _run(name: str, tiles: np.ndarray, threads: int) -> np.ndarray:
    return _WITHOUT_NOISE[_session(name, threads).run(None, {"tiles": tiles})[0]]


@cache
def _session(name: str, threads: int) -> InferenceSession:
    return start_session(WEIGHTS_FOLDER / f"{name}.onnx", threads)
