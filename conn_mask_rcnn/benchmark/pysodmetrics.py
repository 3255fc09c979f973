"""The peer of `connnet evaluate maps PRED_DIR GT_DIR`: F and MAE by PySODMetrics' usual loop."""

import sys
from pathlib import Path

import cv2
from py_sod_metrics import MAE, Fmeasure


def score_folder(predictions: Path, truths: Path) -> dict[str, float]:
    f_measure, mae = Fmeasure(), MAE()
    for truth in sorted(truths.glob("*.png")):
        pair = [cv2.imread(str(p), cv2.IMREAD_GRAYSCALE) for p in (predictions / truth.name, truth)]
        f_measure.step(*pair)
        mae.step(*pair)
    return {
        "max_f_per_image": f_measure.get_results()["fm"]["curve"].max(),
        "mae": mae.get_results()["mae"],
    }


if __name__ == "__main__":
    print(score_folder(*map(Path, sys.argv[1:])))
