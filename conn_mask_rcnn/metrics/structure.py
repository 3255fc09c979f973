"""S-measure, E-measure and weighted F, from PySODMetrics (the `metrics` extra)."""

import numpy as np
from py_sod_metrics import Emeasure, Smeasure, WeightedFmeasure

PROTOCOL = """\
s_measure, e_measure, weighted_f: means over the images, from PySODMetrics on the stretched map.
e_measure is the mean over 256 thresholds."""


def score_structure(prediction: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Score a uint8 (H, W) map against a bool (H, W) mask."""
    measures = structure, alignment, weighted = Smeasure(), Emeasure(), WeightedFmeasure()
    for measure in measures:
        measure.step(prediction, truth * np.uint8(255))
    return {
        "s_measure": float(structure.get_results()["sm"]),
        "e_measure": float(alignment.get_results()["em"]["curve"].mean()),
        "weighted_f": float(weighted.get_results()["wfm"]),
    }
