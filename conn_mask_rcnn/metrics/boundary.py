"""The boundary F score (Csurka et al. 2013): how closely an outline follows the true one."""

import math

import cv2
import numpy as np

from conn_mask_rcnn.errors import UserError

TOLERANCE_OF_DIAGONAL = 0.0075

PROTOCOL = f"""\
boundary_f: mean F1 of the outline of the unstretched map at 0.5, where a pixel is right if it is
within {TOLERANCE_OF_DIAGONAL:.2%} of the image's diagonal of the other outline."""

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def boundary_f(prediction: np.ndarray, truth: np.ndarray, tolerance: float | None = None) -> float:
    """F1 of the outline pixels of two bool (H, W) masks that lie within `tolerance` of the other's.

    `tolerance` is in pixels, and by default 0.75% of the diagonal. The image's frame is not an
    outline. Masks without any outline score 1 if they are equal, and otherwise 0.
    """
    if prediction.shape != truth.shape:
        raise UserError(f"masks of shapes {prediction.shape} and {truth.shape} cannot be compared")
    if tolerance is None:
        tolerance = TOLERANCE_OF_DIAGONAL * math.hypot(*truth.shape)
    predicted, true = _outline(prediction), _outline(truth)
    if not (predicted.any() and true.any()):
        return float(np.array_equal(prediction, truth))
    precision = _share_near(predicted, true, tolerance)
    recall = _share_near(true, predicted, tolerance)
    return 2 * precision * recall / (precision + recall) if precision else 0.0


def _outline(mask: np.ndarray) -> np.ndarray:
    pixels = mask.astype(np.uint8)
    return pixels > cv2.erode(pixels, _CROSS)


def _share_near(outline: np.ndarray, other: np.ndarray, tolerance: float) -> float:
    distances = cv2.distanceTransform((~other).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return float(np.mean(distances[outline] <= tolerance))
