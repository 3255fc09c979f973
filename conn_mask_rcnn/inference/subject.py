"""What is to be lifted off a photo, and how it becomes a cut-out."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageColor

from conn_mask_rcnn.drawing.cutouts import blurred_background, cutout
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.matting.mattes import Matte
from conn_mask_rcnn.media.colours import from_srgb, to_srgb
from conn_mask_rcnn.media.images import ImageSource, Photo, is_one_image, read_photo
from conn_mask_rcnn.media.owners import enlarge_owners, owner_numbers

Background = ImageSource | Sequence[int]
# A background that has been read: BLUR, or in sRGB a colour or a uint8 (h, w, 3) picture.
Backdrop = str | tuple[int, int, int] | np.ndarray

BLUR = "blur"
DEFAULT_MARGIN = 0.05
NO_INSTANCES = 'this model does not tell objects apart: use the model "instances"'


@dataclass(frozen=True, eq=False)
class Subject:
    """
    Attributes:
        owners: With an instance model, uint8 at the prediction's size: k + 1 where instance k lies.
        labels: What `owners` calls the prediction's instances, which may be only some of them.
    """

    photo: Photo
    matte: Matte
    owners: np.ndarray | None = None
    labels: Sequence[int] | None = None

    def opacity(self, instance: int | None = None) -> np.ndarray:
        """A new uint8 (H, W) array, at the photo's size."""
        labels = self.labels if instance is None else [self.label_of(instance)]
        opacity = cv2.resize(self.matte.opacity, self.photo.pixels.shape[1::-1])
        if self.photo.alpha is not None:
            cv2.multiply(opacity, self.photo.alpha, opacity, scale=1 / 255)
        if self.owners is not None and labels is not None:
            if not labels:
                opacity[:] = 0
            elif set(labels) != set(owner_numbers(self.owners)):
                # Each pixel is wholly one instance's, so that the layers stack up with no seam.
                opacity *= np.isin(self._territories, labels)
        return opacity

    def cut_out(
        self,
        background: Background | None = None,
        instance: int | None = None,
        margin: float | None = None,
        *,
        in_place: bool = False,
    ) -> np.ndarray:
        """uint8 RGBA, or RGB on a background. A `margin` crops. `in_place` may spoil the photo."""
        backdrop = None if background is None else read_background(background)
        pixels, opacity = self.photo.pixels, self.opacity(instance)
        if margin is not None:
            box = _box_around(opacity, margin)
            pixels, opacity = pixels[box], opacity[box]
        if isinstance(backdrop, str):
            backdrop = blurred_background(pixels, opacity)
        elif isinstance(backdrop, np.ndarray):
            backdrop = from_srgb(_covering(backdrop, *opacity.shape), self.photo.profile)
        elif backdrop is not None:
            red, green, blue = from_srgb(np.array([[backdrop]], np.uint8), self.photo.profile).flat
            backdrop = int(red), int(green), int(blue)
        return cutout(pixels, opacity, backdrop, in_place=in_place)

    @cached_property
    def _territories(self) -> np.ndarray:
        """uint8 (H, W): the owners of all pixels, so that soft hair has one too."""
        assert self.owners is not None
        return enlarge_owners(self.owners, np.ones(self.photo.pixels.shape[:2], bool))

    def label_of(self, instance: int) -> int:
        if self.labels is None:
            raise UserError(NO_INSTANCES)
        if not -len(self.labels) <= instance < len(self.labels):
            raise UserError(f"there is no instance {instance}: {len(self.labels)} were found")
        return self.labels[instance]


def read_background(background: Background) -> Backdrop:
    """Text is BLUR, a colour as Pillow reads it, or else the name of a picture."""
    if isinstance(background, str):
        if background == BLUR:
            return BLUR
        with suppress(ValueError):
            background = ImageColor.getrgb(background)
        if isinstance(background, str) and not Path(background).exists():
            raise UserError(
                f"the background {background!r} is no colour, no file, and not 'blur'. Write a "
                "colour as white or '#00b140', and leave it out for a transparent one"
            )
    if is_one_image(background) and getattr(background, "ndim", 3) != 1:
        picture = read_photo(background)  # type: ignore[arg-type]
        return to_srgb(picture.flattened(), picture.profile)
    colour = np.asarray(background)
    is_whole = colour.dtype.kind in "iu" and colour.shape in ((3,), (4,))
    if not (is_whole and 0 <= colour.min() <= colour.max() <= 255 and (colour[3:] == 255).all()):
        raise UserError(
            f"the background {background!r:.60} is no opaque colour: give red, green and blue from "
            "0 to 255, or no background for a transparent one"
        )
    return int(colour[0]), int(colour[1]), int(colour[2])


def check_margin(margin: float) -> None:
    if not 0 <= margin <= 1:
        raise UserError(f"the margin is {margin}: it is a share of the subject's size, from 0 to 1")


def _box_around(opacity: np.ndarray, margin: float) -> tuple[slice, slice]:
    """Within the photo, and the whole of it where there is no subject."""
    check_margin(margin)
    left, top, width, height = cv2.boundingRect(opacity)
    if not width:
        return np.s_[:, :]
    gap = round(margin * max(width, height))
    return np.s_[max(0, top - gap) : top + height + gap, max(0, left - gap) : left + width + gap]


def _covering(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """The middle of the picture, at this size and undistorted."""
    scale = min(picture.shape[0] / height, picture.shape[1] / width)
    rows, columns = (math.ceil(side * scale - 1e-6) for side in (height, width))
    top, left = (picture.shape[0] - rows) // 2, (picture.shape[1] - columns) // 2
    middle = picture[top : top + rows, left : left + columns]
    method = cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC
    return cv2.resize(middle, (width, height), interpolation=method)
