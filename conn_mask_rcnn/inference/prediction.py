"""What a model finds in one photo."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True, eq=False)
class Prediction:
    """All at the size of the upright photo. The last three are None without an instance model.

    Attributes:
        saliency: float32 (H, W) in [0, 1].
        mask: bool (H, W), where the saliency is above the mask threshold.
        masks: bool (N, H, W), best first. They do not overlap.
        scores: float32 (N,) in [0, 1].
        boxes: float32 (N, 4) as x0, y0, x1, y1 in pixels, tight around the masks.
    """

    saliency: np.ndarray
    mask: np.ndarray
    masks: np.ndarray | None = None
    scores: np.ndarray | None = None
    boxes: np.ndarray | None = None


def enlarge(prediction: Prediction, height: int, width: int, mask_threshold: float) -> Prediction:
    """The prediction for a photo, from that for a smaller copy of it."""
    saliency = cv2.resize(prediction.saliency, (width, height))
    if prediction.masks is None:
        return Prediction(saliency, saliency > mask_threshold)
    masks = np.empty((len(prediction.masks), height, width), bool)
    boxes = np.empty((len(masks), 4), np.float32)
    for small, mask, box in zip(prediction.masks, masks, boxes, strict=True):
        # Clearly over half, so that rounding cannot give a pixel to two instances.
        np.greater(cv2.resize(small.view(np.uint8) * 255, (width, height)), 128, out=mask)
        x, y, box_width, box_height = cv2.boundingRect(mask.view(np.uint8))
        box[:] = x, y, x + box_width, y + box_height
    return Prediction(saliency, saliency > mask_threshold, masks, prediction.scores, boxes)
