"""Giving each instance of a video the same id in every frame."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from conn_mask_rcnn.inference.motion import Motion

_MIN_OVERLAP = 0.1
# For how many frames an instance that is not seen keeps its id.
_PATIENCE = 30


@dataclass
class _Track:
    mask: np.ndarray  # float32 (h, w), as last seen and moved along since
    unseen: int = 0


class Tracker:
    def __init__(self) -> None:
        self._tracks: dict[int, _Track] = {}
        self._new_ids = count()

    def identify(self, masks: list[np.ndarray], motion: Motion | None) -> list[int]:
        """The ids of a frame's float32 (h, w) masks. `motion` leads to it from the frame before."""
        self._tracks = {
            number: _Track(motion.carry(track.mask), track.unseen + 1)
            for number, track in self._tracks.items()
            if motion is not None and track.unseen < _PATIENCE
        }
        pairs = [
            (overlap, index, number)
            for index, mask in enumerate(masks)
            for number, track in self._tracks.items()
            if (overlap := _iou(mask, track.mask)) >= _MIN_OVERLAP
        ]
        ids: dict[int, int] = {}
        for _, index, number in sorted(pairs, reverse=True):
            if index not in ids and number not in ids.values():
                ids[index] = number
        found = [ids[index] if index in ids else next(self._new_ids) for index in range(len(masks))]
        self._tracks |= {number: _Track(mask) for number, mask in zip(found, masks, strict=True)}
        return found


def _iou(first: np.ndarray, second: np.ndarray) -> float:
    shared = float(np.minimum(first, second).sum())
    return shared / max(float(first.sum() + second.sum()) - shared, 1)
