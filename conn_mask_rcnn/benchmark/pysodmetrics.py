"""The peer of `connnet evaluate maps PRED_DIR GT_DIR [--structure]`: PySODMetrics' usual loop."""

import sys
from pathlib import Path

import cv2
from py_sod_metrics import MAE, Emeasure, Fmeasure, Smeasure, WeightedFmeasure


def score_folder(predictions: Path, truths: Path, *, structure: bool = False) -> dict[str, float]:
    measures = [Fmeasure(), MAE()]
    if structure:
        measures += [Smeasure(), Emeasure(), WeightedFmeasure()]
    for truth in sorted(truths.glob("*.png")):
        pair = [cv2.imread(str(p), cv2.IMREAD_GRAYSCALE) for p in (predictions / truth.name, truth)]
        for measure in measures:
            measure.step(*pair)
    found = {key: value for measure in measures for key, value in measure.get_results().items()}
    scores = {"max_f_per_image": found["fm"]["curve"].max(), "mae": found["mae"]}
    if structure:
        scores |= {
            "s_measure": found["sm"],
            "e_measure": found["em"]["curve"].mean(),
            "weighted_f": found["wfm"],
        }
    return scores


if __name__ == "__main__":
    print(score_folder(*map(Path, sys.argv[1:3]), structure="--structure" in sys.argv[3:]))
