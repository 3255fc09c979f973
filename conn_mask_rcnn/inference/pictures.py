"""A prediction as a picture of its photo's size.

The prediction may be smaller than the photo. It is then enlarged in 8 bits, one map at a time, so
that a photo of 200 MP needs little more memory than its own pixels.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from conn_mask_rcnn.data.images import Photo
from conn_mask_rcnn.drawing.cutouts import cutout
from conn_mask_rcnn.drawing.overlays import draw_masks
from conn_mask_rcnn.inference.prediction import Prediction, enlarge_mask


def draw(
    kind: str,
    photo: Photo,
    found: Prediction,
    mask_threshold: float = 0.5,
    background: tuple[int, int, int] | None = None,
    *,
    in_place: bool = False,
) -> np.ndarray:
    """One of PICTURE_KINDS, as `write_png` takes it. `in_place` may draw over the photo."""
    size = photo.pixels.shape[1::-1]
    if kind == "map":
        levels = cv2.resize(cv2.convertScaleAbs(found.saliency, alpha=255), size)
        return levels if photo.alpha is None else cv2.bitwise_and(levels, levels, mask=photo.alpha)
    if kind == "mask":
        mask = enlarge_mask(found.mask, size, photo.alpha).view(np.uint8)
        return np.multiply(mask, 255, out=None if size == found.mask.shape[::-1] else mask)
    if kind == "cutout":
        opacity = cv2.resize(_opacity(found.saliency, mask_threshold), size)
        if photo.alpha is not None:
            cv2.multiply(opacity, photo.alpha, opacity, scale=1 / 255)
        return cutout(photo.pixels, opacity, background, in_place=in_place)
    canvas = photo.flattened()
    canvas = canvas.copy() if canvas is photo.pixels and not in_place else canvas
    masks = found.mask[None] if found.masks is None else found.masks
    draw_masks(
        canvas, len(masks), lambda k: enlarge_mask(masks[k], size, photo.alpha), found.scores
    )
    return canvas


def full_size_masks(masks: list[np.ndarray], photo: Photo) -> Iterator[np.ndarray]:
    """Each bool (h, w) mask at the size of the photo."""
    return (enlarge_mask(mask, photo.pixels.shape[1::-1], photo.alpha) for mask in masks)


def _opacity(saliency: np.ndarray, threshold: float) -> np.ndarray:
    """A uint8 ramp around the threshold: edges stay soft, and the background leaves no ghost."""
    reach = max(min(threshold, 1 - threshold) / 2, 1e-3)
    ramp = (saliency - (threshold - reach)).clip(0, 2 * reach)
    return cv2.convertScaleAbs(ramp, alpha=255 / (2 * reach))
