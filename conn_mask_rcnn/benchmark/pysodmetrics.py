"""The peer of `connnet evaluate maps PRED_DIR GT_DIR`: PySODMetrics' usual loop."""

import sys
from pathlib import Path

import cv2
from py_sod_metrics import MAE, Emeasure, Fmeasure, Smeasure, WeightedFmeasure


def score_folder(predictions: Path, truths: Path) -> dict[str, object]:
    measures = [Fmeasure(), MAE(), Smeasure(), Emeasure(), WeightedFmeasure()]
    for truth in sorted(truths.glob("*.png")):
        pair = [cv2.imread(str(p), cv2.IMREAD_GRAYSCALE) for p in (predictions / truth.name, truth)]
        for measure in measures:
            measure.step(*pair)
    return {key: value for measure in measures for key, value in measure.get_results().items()}


if __name__ == "__main__":
    print(score_folder(Path(sys.argv[1]), Path(sys.argv[2])))
