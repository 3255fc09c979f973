"""What a runtime gives for one photo."""

from typing import NamedTuple

import numpy as np


class Maps(NamedTuple):
    """Less to move off a GPU than the masks would be."""

    saliency: np.ndarray  # float32 (h, w)
    owners: np.ndarray | None = None  # uint8 (h, w): 0, or k + 1 where instance k lies
    scores: np.ndarray | None = None  # float32 (K,)
    classes: np.ndarray | None = None  # int64 (K,), or None where there is one class
    # In float16, the fields of the network's `CellMasks`, if it has them.
    rows: np.ndarray | None = None
    kernels: np.ndarray | None = None
    pixels: np.ndarray | None = None
    ids: np.ndarray | None = None  # int64 (K,), in a video
