"""Where a saliency map departs from the ground truth."""

import numpy as np

from conn_mask_rcnn.errors import UserError

# Orange and blue stay apart under the common kinds of colour blindness.
FOUND = (235, 235, 235)
FALSE_ALARM = (255, 130, 0)
MISSED = (40, 130, 255)
_BACKGROUND = (25, 25, 25)
# Indexed by truth, then by saliency level.
_COLOURS = np.stack(
    [np.linspace(_BACKGROUND, FALSE_ALARM, 256), np.linspace(MISSED, FOUND, 256)]
).astype(np.uint8)


def error_picture(saliency: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Colour what was found, missed and wrongly marked. Unsure pixels get a shade in between.

    Args:
        saliency: uint8 (H, W), 0 to 255.
        truth: bool (H, W).

    Returns:
        uint8 (H, W, 3).
    """
    if saliency.shape != truth.shape:
        raise UserError(f"a map of shape {saliency.shape} does not fit a truth of {truth.shape}")
    return _COLOURS[truth.astype(np.uint8), saliency]
