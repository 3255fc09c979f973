"""How closely an outline follows the true one.

It has the boundary F (Csurka et al. 2013), and the bands of Boundary IoU (Cheng et al. 2021).
"""

import math

import cv2
import numpy as np

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.rle import Rle, decode_mask, encode_mask

TOLERANCE_OF_DIAGONAL = 0.0075
BAND_OF_DIAGONAL = 0.02

PROTOCOL = f"""\
boundary_f: mean F1 of the outline of the unstretched map at 0.5, where a pixel is right if it is
within {TOLERANCE_OF_DIAGONAL:.2%} of the image's diagonal of the other outline."""

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def boundary_f(prediction: np.ndarray, truth: np.ndarray, tolerance: float | None = None) -> float:
    """F1 of the outline pixels of two bool (H, W) masks that lie within `tolerance` of the other's.

    The image's frame is not an outline. Masks without any outline score 1 if they are equal, and
    otherwise 0.

    Args:
        prediction: the predicted mask.
        truth: the true mask.
        tolerance: in pixels. By default it is 0.75% of the diagonal.
    """
    if prediction.shape != truth.shape:
        raise UserError(f"masks of shapes {prediction.shape} and {truth.shape} cannot be compared")
    if tolerance is None:
        tolerance = TOLERANCE_OF_DIAGONAL * math.hypot(*truth.shape)
    predicted, true = _outline(prediction), _outline(truth)
    if not (predicted.any() and true.any()):
        return float(np.array_equal(prediction, truth))
    box = box_around(predicted | true)
    predicted, true = predicted[box], true[box]
    precision = _share_near(predicted, true, tolerance)
    recall = _share_near(true, predicted, tolerance)
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def boundary_band(rle: Rle) -> Rle:
    """The pixels of a mask within 2% of the image's diagonal of its outline or of the frame."""
    mask = decode_mask(rle)
    if not mask.any():
        return rle
    width = max(1, round(BAND_OF_DIAGONAL * math.hypot(*mask.shape)))
    square = np.ones((2 * width + 1, 2 * width + 1), np.uint8)
    pixels = mask[box_around(mask)].view(np.uint8)
    interior = cv2.erode(pixels, square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    pixels[interior > 0] = 0
    return encode_mask(mask)


def distances_to(mask: np.ndarray) -> np.ndarray:
    """float32 (H, W): how far each pixel is from the nearest one of a bool (H, W) mask."""
    distances = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's last digits vary from call to call. The true squares are whole numbers.
    return np.sqrt(np.rint(distances**2))


def box_around(mask: np.ndarray, margin: int = 0) -> tuple[slice, slice]:
    """The rows and columns that hold a bool (H, W) mask."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.s_[max(0, y - margin) : y + height + margin, max(0, x - margin) : x + width + margin]


def _outline(mask: np.ndarray) -> np.ndarray:
    pixels = mask.astype(np.uint8)
    return pixels > cv2.erode(pixels, _CROSS)


def _share_near(outline: np.ndarray, other: np.ndarray, tolerance: float) -> float:
    return float(np.mean(distances_to(other)[outline] <= tolerance))
