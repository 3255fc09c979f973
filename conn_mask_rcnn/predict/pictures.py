"""A prediction as pictures of its photo's size.

The prediction may be smaller than the photo. It is then enlarged in 8 bits, one map at a time, so
that a photo of 200 MP needs little more memory than its own pixels.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version

import cv2
import numpy as np

from conn_mask_rcnn.drawing.overlays import draw_masks
from conn_mask_rcnn.inference import Prediction, Predictor
from conn_mask_rcnn.inference.assembly import enlarge_mask
from conn_mask_rcnn.inference.subject import Backdrop
from conn_mask_rcnn.media.images import Photo
from conn_mask_rcnn.predict.ledger import INSTANCE_CUTOUTS, Result

CUTOUT_KINDS = ("cutout", INSTANCE_CUTOUTS)
PHOTO_KINDS = (*CUTOUT_KINDS, "overlay")  # those that show the photo's own pixels
OPAQUE_SUFFIXES = (".jpg", ".jpeg", ".mp4")


@dataclass(frozen=True, eq=False)
class Style:
    """Of cut-outs. A `margin` crops them."""

    background: Backdrop | None = None
    margin: float | None = None

    def for_format(self, suffix: str) -> "Style":
        """On white, where the format has no transparency and no background was chosen."""
        needs_one = self.background is None and suffix.lower() in OPAQUE_SUFFIXES
        return Style((255, 255, 255), self.margin) if needs_one else self

    def __str__(self) -> str:
        ground = self.background
        if isinstance(ground, np.ndarray):
            ground = f"{ground.shape} {hashlib.sha256(ground.data).hexdigest()[:16]}"
        return f"{ground} {self.margin}"


def describe(kind: str, predictor: Predictor, style: Style) -> Result:
    """The model that makes this kind of result, and all else that decides its content."""
    model = predictor.model.label
    if kind != "map":
        model += f", mask threshold {predictor.mask_threshold}"
    if kind not in ("map", "mask") and predictor.model.kind.finds_instances:
        model += f", score threshold {predictor.score_threshold}"
    # In a large photo, the thresholds decide which outlines the matte refines.
    settings = predictor.mask_threshold, predictor.score_threshold, predictor.refine_edges
    look = style if kind in CUTOUT_KINDS else None
    return Result(
        model, f"{model} {settings} {predictor.eager} {look} {version('conn_mask_rcnn')}", ""
    )


def draw(kind: str, found: Prediction, style: Style, *, in_place: bool = False) -> np.ndarray:
    """A map, mask, cutout or overlay, for `write_picture`. `in_place` may spoil the photo."""
    photo = found.subject.photo
    size = photo.pixels.shape[1::-1]
    if kind == "map":
        levels = cv2.resize(cv2.convertScaleAbs(found.saliency, alpha=255), size)
        return levels if photo.alpha is None else cv2.bitwise_and(levels, levels, mask=photo.alpha)
    if kind == "mask":
        mask = enlarge_mask(found.mask, size, photo.alpha).view(np.uint8)
        return np.multiply(mask, 255, out=None if size == found.mask.shape[::-1] else mask)
    if kind == "cutout":
        return found.subject.cut_out(style.background, None, style.margin, in_place=in_place)
    canvas = photo.flattened()
    canvas = canvas.copy() if canvas is photo.pixels and not in_place else canvas
    masks = found.mask[None] if found.masks is None else found.masks
    ids = range(len(masks)) if found.ids is None else found.ids.tolist()
    draw_masks(canvas, ids, lambda k: enlarge_mask(masks[k], size, photo.alpha), found.scores)
    return canvas


def instance_cutouts(found: Prediction, style: Style) -> Iterator[np.ndarray]:
    for index in range(len(found.subject.labels or ())):
        yield found.subject.cut_out(style.background, index, style.margin)


def full_size_masks(masks: list[np.ndarray], photo: Photo) -> Iterator[np.ndarray]:
    """Each bool (h, w) mask at the size of the photo."""
    return (enlarge_mask(mask, photo.pixels.shape[1::-1], photo.alpha) for mask in masks)


def is_empty(found: Prediction) -> bool:
    return not (found.mask.any() if found.masks is None else len(found.masks))
