"""S-measure, E-measure and weighted F, from PySODMetrics (the `metrics` extra)."""

import numpy as np
from py_sod_metrics import Emeasure, Smeasure, WeightedFmeasure

PROTOCOL = """\
s_measure, e_measure, weighted_f: means over the images, from PySODMetrics on the stretched map.
e_measure is the mean over 256 thresholds."""


class _Smeasure(Smeasure):
    def ssim(self, pred: np.ndarray, gt: np.ndarray) -> float:
        """An object on the last row or column leaves quadrants of no pixels and no weight."""
        return super().ssim(pred, gt) if gt.size else 0.0


def score_structure(prediction: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Score a uint8 (H, W) map against a bool (H, W) mask."""
    if truth.size == 1:  # the E-measure divides by one less than the pixels
        prediction, truth = np.tile(prediction, (16, 16)), np.tile(truth, (16, 16))
    measures = structure, alignment, weighted = _Smeasure(), Emeasure(), WeightedFmeasure()
    for measure in measures:
        measure.step(prediction, truth * np.uint8(255))
    return {
        "s_measure": float(structure.get_results()["sm"]),
        "e_measure": float(alignment.get_results()["em"]["curve"].mean()),
        "weighted_f": float(weighted.get_results()["wfm"]),
    }
