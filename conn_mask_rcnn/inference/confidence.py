"""How far a mask can be trusted, without a true one to compare it with."""

import numpy as np

# A result below this is worth a look.
DOUBTFUL = 0.85


def confidence_of(saliency: np.ndarray, threshold: float) -> float:
    """The IoU of the network's float32 (h, w) map with its own mask. An empty mask has 0."""
    mask = saliency > threshold
    if not mask.any():
        return 0.0
    shared = saliency.sum(where=mask)
    return min(1.0, float(shared / (np.count_nonzero(mask) + saliency.sum() - shared)))
