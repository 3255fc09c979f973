"""The matte of one photo, worked out from coarse to fine as far as it is asked for."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from conn_mask_rcnn.matting.parts import decide_parts, without_ghosts, without_islands
from conn_mask_rcnn.matting.pyramid import halved
from conn_mask_rcnn.matting.steps import coarse_step, fine_step, near_outline, outline_step
from conn_mask_rcnn.media.owners import mask_levels, square

# Within this many pixels of the outline, the map's doubt is a hint of hair. Further off, it would
# only leave a ghost.
_DOUBT_REACH = 6
# How far an instance's outline may lie from the saliency map's, which is the more exact.
_INSTANCE_SLACK = 4
# How far from the outline the coarse network may change a matte, and a mask.
_HAIR_REACH, _MASK_REACH = 40, 16
# The most that the coarse network sees for a mask. It is more than a fast model's canvas.
_ROUGH_PIXELS = 100_000
# What the coarse network counts for in a mask's outline. The map keeps it from wavering.
_COARSE_SHARE = 0.75
# How many pixels deep it may cut into the map there.
_DEEPEST_CUT = 3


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
        levels = cv2.resize(mask_levels(mask), self._base_size, interpolation=cv2.INTER_AREA)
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
        """uint8 at the smallest level."""
        base, (levels, doubted) = self.levels[0], decide_parts(self._base_levels)
        prior = _prior(levels)
        if np.array_equal(levels, self._base_levels):
            found = self._undecided_opacity
        else:
            found = coarse_step(base, prior, _HAIR_REACH, self.threads)
        return without_islands(without_ghosts(found, base, prior, doubted), prior)

    @cached_property
    def outline(self) -> np.ndarray:
        """uint8 at the smallest level: an opacity that is exact enough for a mask, once enlarged.

        No part is decided for it, so that a map keeps its doubt. A small map has no detail that
        a small copy would lose, so the coarse network runs there, and the fine one after it.
        """
        base, threads = self.levels[0], self.threads
        if 2 * len(self.saliency) > len(base) + 1:
            return without_islands(self._undecided_opacity, _prior(self._base_levels))
        scale = min(0.5, math.sqrt(3 * _ROUGH_PIXELS / base.size))
        size = math.ceil(base.shape[1] * scale), math.ceil(len(base) * scale)
        small, prior = cv2.resize(halved(base), size), _prior(self._levels_at(size))
        found = without_islands(coarse_step(small, prior, _MASK_REACH, threads), prior)
        rough = cv2.addWeighted(found, _COARSE_SHARE, prior, 1 - _COARSE_SHARE, 0)
        # In so small a copy, the network takes a dark stripe on a dark ground for a gap.
        rough = np.maximum(rough, cv2.erode(prior, square(_DEEPEST_CUT)))
        return outline_step(base, rough, threads)

    def refined_saliency(self) -> np.ndarray:
        """float32 at the smallest level: the map, with the matte's outline."""
        change = cv2.subtract(self.outline, _prior(self._base_levels), dtype=cv2.CV_32F)
        refined = cv2.scaleAdd(change, 1 / 255, cv2.resize(self.saliency, self._base_size))
        return refined.clip(0, 1, out=refined)

    @cached_property
    def _undecided_opacity(self) -> np.ndarray:
        return coarse_step(self.levels[0], _prior(self._base_levels), _HAIR_REACH, self.threads)

    @cached_property
    def _base_levels(self) -> np.ndarray:
        return self._levels_at(self._base_size)

    def _levels_at(self, size: tuple[int, int]) -> np.ndarray:
        """uint8 at a (width, height): the map of the subject, above 127 where it is inside."""
        levels = cv2.convertScaleAbs(cv2.resize(self.saliency, size), alpha=255)
        middle = min(max(255 * self.mask_threshold, 0.5), 254.5)
        curve = np.interp(range(256), (0, middle, 255), (0, 128, 255))
        levels = cv2.LUT(levels, curve.astype(np.uint8))
        if self.owners is None:
            return levels
        kept = mask_levels(cv2.resize(self.owners, size, interpolation=cv2.INTER_NEAREST_EXACT) > 0)
        slack = square(_INSTANCE_SLACK)
        return levels.clip(cv2.erode(kept, slack), cv2.dilate(kept, slack))

    @property
    def _base_size(self) -> tuple[int, int]:
        return self.levels[0].shape[1::-1]


def _prior(levels: np.ndarray) -> np.ndarray:
    """What the coarse network starts from: a uint8 (H, W) map, 0 or 255 away from its outline."""
    is_inside = levels > 127
    return cv2.copyTo(levels, near_outline(is_inside, _DOUBT_REACH), mask_levels(is_inside))
