"""Objects lifted off their background, without a halo.

A pixel on a soft edge is a mixture, I = aF + (1 - a)B. Keeping I would leave a fringe of the old
background B, so the object's own colour F is estimated from the sure pixels nearby.
"""

import math

import cv2
import numpy as np

from conn_mask_rcnn.errors import UserError

# Work is done on about this many pixels at a time, which bounds the memory beside the result.
_WORKING_PIXELS = 1 << 20
# By 8-bit opacity, a pixel's weight as a sample of the object's colour: it counts from 90% up.
# The faint second term decides where no pixel at all is that sure.
_SURENESS = (np.clip(np.linspace(-9, 1, 256), 0, 1) + np.geomspace(1e-12, 1e-4, 256)).astype("f4")
# How much the colours from further away count, against a neighbourhood full of sure pixels.
_DISTANT_WEIGHT = 0.05
# The blur of a background, as a share of the side of a square with its area.
_DEFOCUS = 0.012


def cutout(
    image: np.ndarray,
    alpha: np.ndarray,
    background: tuple[int, int, int] | np.ndarray | None = None,
    *,
    in_place: bool = False,
) -> np.ndarray:
    """Cut the object out of `image`.

    Args:
        image: uint8 (H, W, 3), RGB.
        alpha: (H, W), float32 in [0, 1] or uint8, the object's opacity.
        background: an RGB colour or a uint8 (H, W, 3) picture to put the object on.
        in_place: with a background, write the result over `image`.

    Returns:
        uint8 (H, W, 3) on `background`; without one, uint8 (H, W, 4) with straight alpha. Its
        fully transparent pixels are black, so that the file does not hide what was removed.
    """
    if alpha.shape != image.shape[:2]:
        raise UserError(f"alpha of shape {alpha.shape} does not fit an image of {image.shape}")
    height, width = alpha.shape
    opacity = alpha if alpha.dtype == np.uint8 else cv2.convertScaleAbs(alpha, alpha=255)
    stride = _stride_for(opacity)
    samples, sampled_opacity = image[::stride, ::stride], opacity[::stride, ::stride]
    near_object = _nearby_colours(samples, sampled_opacity)
    near_background = _nearby_colours(samples, 255 - sampled_opacity)

    shape = height, width, 4 if background is None else 3
    result = image if in_place and background is not None else np.empty(shape, np.uint8)
    # One row is laid out in full, since NumPy repeats rows far faster than single pixels.
    backdrop = (
        background
        if isinstance(background, np.ndarray)
        else np.tile(np.array(background or (0, 0, 0), np.uint8), (width, 1))
    )
    backdrop = np.broadcast_to(backdrop, image.shape)
    band_height = max(1, _WORKING_PIXELS // width)
    for top in range(0, height, band_height):
        rows = np.s_[top : top + band_height]
        band = cv2.copyTo(image[rows], opacity[rows], backdrop[rows].copy())
        y, x = np.divmod(np.flatnonzero((opacity[rows] > 0) & (opacity[rows] < 255)), width)
        cell = (y + top) // (2 * stride), x // (2 * stride)
        share = opacity[rows][y, x, None] / np.float32(255)
        colours = _unmix(band[y, x], share, near_object[cell], near_background[cell])
        if background is not None:
            colours = share * colours + (1 - share) * backdrop[rows][y, x]
        band[y, x] = np.rint(colours)
        result[rows] = cv2.merge([band, opacity[rows]]) if background is None else band
    return result


def blurred_background(image: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """uint8 (H, W, 3): the photo out of focus, with no glow of its subject of uint8 `opacity`."""
    stride = _stride_for(opacity)
    behind = _nearby_colours(image[::stride, ::stride], 255 - opacity[::stride, ::stride])
    blurred = cv2.GaussianBlur(behind, (0, 0), _DEFOCUS * math.sqrt(behind.size / 3))
    return cv2.resize(cv2.convertScaleAbs(blurred), opacity.shape[::-1])


def _stride_for(opacity: np.ndarray) -> int:
    return math.ceil(math.sqrt(opacity.size / _WORKING_PIXELS))


def _unmix(
    seen: np.ndarray, alpha: np.ndarray, foreground: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """Correct a guess at the foreground, (N, 3), by its share of what the guesses do not explain.

    This is the update of Forte and Pitié's blur fusion. Unlike solving for F, it does not
    magnify the error in `alpha`.
    """
    unexplained = seen - alpha * foreground - (1 - alpha) * background
    return np.clip(foreground + alpha * unexplained, 0, 255)


def _nearby_colours(image: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """The colour of the nearest opaque pixels, everywhere, as float32 at half the size."""
    weighted = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA).astype(np.float32)
    weighted[..., 3] = 1
    weighted *= cv2.LUT(opacity, _SURENESS)[..., None]
    return _fill_from_coarser(cv2.pyrDown(weighted))[..., :3]


def _fill_from_coarser(weighted: np.ndarray) -> np.ndarray:
    """Divide (H, W, 4) weighted colours by their weights, filling gaps from a coarser level."""
    height, width = weighted.shape[:2]
    if max(height, width) > 1:
        distant = cv2.resize(_fill_from_coarser(cv2.pyrDown(weighted)), (width, height))
        weighted = cv2.scaleAdd(distant, _DISTANT_WEIGHT, weighted)
    return weighted / weighted[..., 3:]
