"""What is to be lifted off a photo, and how it becomes a cut-out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageColor

from conn_mask_rcnn.drawing.cutouts import blurred_background, cutout
from conn_mask_rcnn.drawing.framing import Size, box_around, centred, covering
from conn_mask_rcnn.drawing.overlays import Colour
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.matting.mattes import Matte
from conn_mask_rcnn.media.colours import from_srgb, to_srgb
from conn_mask_rcnn.media.images import ImageSource, Photo, is_one_image, read_photo
from conn_mask_rcnn.media.owners import enlarge_owners, owner_numbers

Background = ImageSource | Sequence[int]
# A background that has been read: BLUR, or in sRGB a colour or a uint8 (h, w, 3) picture.
Backdrop = str | Colour | np.ndarray

BLUR = "blur"
DEFAULT_MARGIN = 0.05
NO_INSTANCES = 'this model does not tell objects apart: use the model "instances"'
# A haze that is fainter than this, of 255, does not count when a subject is centred.
_VISIBLE = 16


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

    def opacity(self, instances: Sequence[int] | None = None) -> np.ndarray:
        """A new uint8 (H, W) array, at the photo's size."""
        labels = self.labels if instances is None else [self.label_of(n) for n in instances]
        opacity = cv2.resize(self.matte.opacity, self.photo.pixels.shape[1::-1])
        if self.photo.alpha is not None:
            cv2.multiply(opacity, self.photo.alpha, opacity, scale=1 / 255)
        if self.owners is not None and labels is not None:
            if not labels:
                opacity[:] = 0
            elif set(labels) != set(owner_numbers(self.owners)):
                # Each pixel is wholly one instance's, so that the layers stack up with no seam.
                np.multiply(opacity, np.isin(self._territories, labels), out=opacity)
        return opacity

    def cut_out(
        self,
        background: Background | None = None,
        instances: Sequence[int] | None = None,
        margin: float | None = None,
        canvas: Size | None = None,
        *,
        in_place: bool = False,
    ) -> np.ndarray:
        """uint8 RGBA, or RGB on a background. `in_place` may spoil the photo.

        Without a `canvas`, a `margin` crops.
        """
        backdrop = None if background is None else read_background(background)
        pixels, opacity = self.photo.pixels, self.opacity(instances)
        if canvas is not None:
            ground = self._ground(backdrop, pixels, opacity, canvas)
            box = box_around((opacity >= _VISIBLE).view(np.uint8))
            margin = DEFAULT_MARGIN if margin is None else margin
            return centred(cutout(pixels[box], opacity[box]), canvas, margin, ground)
        if margin is not None:
            box = box_around(opacity, margin)
            pixels, opacity = pixels[box], opacity[box]
        ground = self._ground(backdrop, pixels, opacity, opacity.shape[::-1])
        return cutout(pixels, opacity, ground, in_place=in_place)

    def _ground(
        self, backdrop: Backdrop | None, pixels: np.ndarray, opacity: np.ndarray, size: Size
    ) -> Colour | np.ndarray | None:
        """In the photo's profile: a colour, or a uint8 picture of this (width, height) size."""
        if backdrop is None:
            return None
        if isinstance(backdrop, str):
            blurred = blurred_background(pixels, opacity)
            return blurred if size == opacity.shape[::-1] else covering(blurred, size)
        if isinstance(backdrop, np.ndarray):
            return from_srgb(covering(backdrop, size), self.photo.profile)
        red, green, blue = from_srgb(np.array([[backdrop]], np.uint8), self.photo.profile).flat
        return int(red), int(green), int(blue)

    @cached_property
    def _territories(self) -> np.ndarray:
        """uint8 (H, W): the owners of all pixels, so that soft hair has one too."""
        assert self.owners is not None
        return enlarge_owners(self.owners, np.ones(self.photo.pixels.shape[:2], bool))

    def label_of(self, instance: int) -> int:
        if self.labels is None:
            raise UserError(NO_INSTANCES)
        if not -len(self.labels) <= instance < len(self.labels):
            raise UserError(f"there is no instance {instance} among the {len(self.labels)} found")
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
