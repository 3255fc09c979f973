"""Saliency maps, in whichever form a method saved them, as 8-bit levels."""

import os
from collections.abc import Callable

import cv2
import numpy as np

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.decoding import open_upright
from conn_mask_rcnn.media.images import alpha_channel, to_array
from conn_mask_rcnn.media.masks import is_grey

# Cubic resizing takes a probability this far beyond 0 and 1.
_OVERSHOOT = 0.3


def read_map(path: str | os.PathLike[str], is_binary: Callable[[], bool] = bool) -> np.ndarray:
    """Upright uint8 (H, W).

    A map of only 0 and 1 is either a mask or very faint. `is_binary` is asked which.
    """
    with open_upright(path) as image:
        if image.mode == "F" or image.mode.startswith("I"):
            levels = _from_deep(np.asarray(image), path)
        elif (alpha := alpha_channel(image)) is not None:
            # The map is the alpha channel, unless what shows is itself a map.
            colours = to_array(image, "RGB")
            shows_a_map = is_grey(colours) and len(np.unique(colours[alpha > 0, 0])) > 1
            levels = np.minimum(alpha, colours[..., 0]) if shows_a_map else alpha
        elif image.mode in ("1", "L") or is_grey(to_array(image, "RGB")):
            levels = to_array(image, "L")
        else:
            raise UserError(
                f"{path}: it is in colour, so it is a photo or a heat map. A saliency map is grey"
            )
    return levels * 255 if levels.max() == 1 and is_binary() else levels


def _from_deep(values: np.ndarray, path: object) -> np.ndarray:
    """Float or 16-bit (H, W), from 0 to 1, to 255 or to 65,535."""
    is_float, peak = values.dtype.kind == "f", values.max()
    full = 1 if is_float and peak <= 1 + _OVERSHOOT else 255 if peak <= 255 else 65535
    if is_float and 255 < peak <= 255 * (1 + _OVERSHOOT):
        full = 255
    if not -_OVERSHOOT * max(peak, 1) <= values.min() <= peak <= (1 + _OVERSHOOT) * full:
        raise UserError(
            f"{path}: its values go from {values.min():g} to {peak:g}, so they are not "
            "probabilities. Apply the sigmoid before saving"
        )
    return cv2.convertScaleAbs(values.clip(0).astype(np.float32), alpha=255 / full)
