"""The matte of one photo, worked out from coarse to fine as far as it is asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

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

    def following(self, mask: np.ndarray) -> "Matte":
        """The matte of a bool (H, W) mask, of any size, in the same photo."""
        levels = cv2.resize(mask * np.uint8(255), self._base_size, interpolation=cv2.INTER_AREA)
        return replace(self, saliency=levels / np.float32(255), owners=None, mask_threshold=0.5)

    @cached_property
    def opacity(self) -> np.ndarray:
        """uint8 at the largest level."""
        opacity = self.coarse_opacity
        for image in self.levels[1:]:
            opacity = fine_step(image, opacity, self.threads)
        return opacity

    @cached_property
    def coarse_opacity(self) -> np.ndarray:
        """uint8 at the smallest level. Enlarged, it is exact enough for a mask."""
        return coarse_step(self.levels[0], self.prior, self.threads)

    @cached_property
    def prior(self) -> np.ndarray:
        """uint8 at the smallest level: what the networks start from."""
        levels = cv2.convertScaleAbs(cv2.resize(self.saliency, self._base_size), alpha=255)
        middle = min(max(255 * self.mask_threshold, 0.5), 254.5)
        curve = np.interp(range(256), (0, middle, 255), (0, 128, 255))
        prior = cv2.LUT(levels, curve.astype(np.uint8))
        if self.owners is not None:
            owners = cv2.resize(self.owners, self._base_size, interpolation=cv2.INTER_NEAREST_EXACT)
            kept = (owners > 0) * np.uint8(255)
            square = np.ones((2 * _INSTANCE_SLACK + 1,) * 2, np.uint8)
            prior = prior.clip(cv2.erode(kept, square), cv2.dilate(kept, square))
        is_inside = prior > 127
        return cv2.copyTo(prior, near_outline(is_inside, _DOUBT_REACH), is_inside * np.uint8(255))

    def refined_saliency(self) -> np.ndarray:
        """float32 at the smallest level: the map, with the matte's outline."""
        change = cv2.subtract(self.coarse_opacity, self.prior, dtype=cv2.CV_32F)
        refined = cv2.scaleAdd(change, 1 / 255, cv2.resize(self.saliency, self._base_size))
        return refined.clip(0, 1, out=refined)

    @property
    def _base_size(self) -> tuple[int, int]:
        return self.levels[0].shape[1::-1]
