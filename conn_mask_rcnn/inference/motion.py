"""Carrying maps from one frame of a video to the next, along the optical flow."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

_FLOW_PIXELS = 100_000
_MIN_FLOW_SIDE = 32
# A difference in grey levels at which a match counts for about a third.
_MISMATCH = 30.0
# Two frames that the flow matches worse than this, on average, are either side of a cut.
_CUT_TRUST = 0.6


def flow_image(frame: np.ndarray) -> np.ndarray:
    """A uint8 (H, W, 3) frame as the small uint8 (h, w) one that motion is measured on."""
    scale = min(1, math.sqrt(3 * _FLOW_PIXELS / frame.size))
    size = [max(_MIN_FLOW_SIDE, round(side * scale)) for side in frame.shape[1::-1]]
    return cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Motion:
    origins: np.ndarray  # float32 (h, w, 2): where each pixel lies in the other frame
    trust: np.ndarray  # float32 (h, w): 1 where they match, and 0 where it was hidden there

    @classmethod
    def between(cls, source: np.ndarray, target: np.ndarray) -> "Motion | None":
        """From one `flow_image` to another, or None across a cut."""
        if source.shape != target.shape:
            return None
        estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        estimator.setFinestScale(1)
        origins = estimator.calc(target, source, None)  # type: ignore[call-overload]
        origins[..., 0] += np.arange(target.shape[1])
        origins[..., 1] += np.arange(target.shape[0])[:, None]
        moved = cv2.remap(source, origins, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        mismatch = cv2.blur(cv2.absdiff(moved, target).astype(np.float32), (5, 5))
        trust = np.exp(-np.square(mismatch / _MISMATCH))
        return cls(origins, trust) if trust.mean() >= _CUT_TRUST else None

    def carry(self, values: np.ndarray) -> np.ndarray:
        """float32 (h, w) of the source frame, where the target has them. Outside it, 0."""
        return cv2.remap(values, self.origins, None, cv2.INTER_LINEAR)
