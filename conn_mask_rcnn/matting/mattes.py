"""The matte of one photo, worked out from coarse to fine as far as it is asked for."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from conn_mask_rcnn.matting.pyramid import MATTE_PIXELS, largest_within
from conn_mask_rcnn.matting.steps import coarse_step, fine_step, near_outline

# Within this many pixels of the outline, the map's doubt is a hint of hair. Further off, it would
# only leave a ghost.
_DOUBT_REACH = 6
# How far an instance's outline may lie from the saliency map's, which is the more exact.
_INSTANCE_SLACK = 4


@dataclass(eq=False)
class Matte:
    """
    Attributes:
        levels: the photo, as `build_pyramid` gives it.
        saliency: float32 (h, w), of any size.
        owners: uint8 (h, w), 0 or k + 1 where instance k lies. The matte is then of those alone.
    """

    levels: list[np.ndarray]
    saliency: np.ndarray
    owners: np.ndarray | None
    mask_threshold: float
    threads: int
    _opacities: dict[int, np.ndarray] = field(default_factory=dict)

    def opacity(self, max_pixels: int = MATTE_PIXELS) -> np.ndarray:
        """uint8, at the largest level of no more than `max_pixels`."""
        return self._opacity_at(largest_within(self.levels, max_pixels))

    @cached_property
    def prior(self) -> np.ndarray:
        """uint8 at the smallest level: what the networks start from."""
        levels = cv2.convertScaleAbs(cv2.resize(self.saliency, self._base_size), alpha=255)
        middle = min(max(255 * self.mask_threshold, 0.5), 254.5)
        curve = np.interp(range(256), (0, middle, 255), (0, 128, 255))
        prior = cv2.LUT(levels, curve.astype(np.uint8))
        if self.owners is not None:
            kept = (self._base_owners > 0) * np.uint8(255)
            square = np.ones((2 * _INSTANCE_SLACK + 1,) * 2, np.uint8)
            prior = prior.clip(cv2.erode(kept, square), cv2.dilate(kept, square))
        is_inside = prior > 127
        return cv2.copyTo(prior, near_outline(is_inside, _DOUBT_REACH), is_inside * np.uint8(255))

    @cached_property
    def territories(self) -> np.ndarray:
        """uint8 at the smallest level: k + 1 where instance k is the nearest, to share out hair."""
        owners = self._base_owners
        if not owners.any():
            return owners
        nearest = cv2.distanceTransformWithLabels(
            (owners == 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )[1]
        return owners[owners > 0][nearest - 1]

    def refined_saliency(self, max_pixels: int) -> np.ndarray:
        """The map with the matte's outline, as float32 of the size that `opacity` has."""
        opacity = self.opacity(max_pixels)
        unexplained = cv2.resize(self.saliency, self._base_size) - self.prior / np.float32(255)
        unexplained = cv2.resize(unexplained, opacity.shape[::-1])
        refined = cv2.addWeighted(opacity, 1 / 255, unexplained, 1, 0, dtype=cv2.CV_32F)
        return refined.clip(0, 1, out=refined)

    @property
    def _base_size(self) -> tuple[int, int]:
        return self.levels[0].shape[1::-1]

    @cached_property
    def _base_owners(self) -> np.ndarray:
        assert self.owners is not None
        return cv2.resize(self.owners, self._base_size, interpolation=cv2.INTER_NEAREST_EXACT)

    def _opacity_at(self, level: int) -> np.ndarray:
        if level not in self._opacities:
            image = self.levels[level]
            if level:
                opacity = fine_step(image, self._opacity_at(level - 1), self.threads)
            else:
                opacity = coarse_step(image, self.prior, self.threads)
            self._opacities[level] = opacity
        return self._opacities[level]
