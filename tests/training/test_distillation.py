import json

import numpy as np
import pytest

from conn_mask_rcnn import Predictor, UserError
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.training.run import train
from tests.tiny import OVERFIT, tiny_config


def run(folder, *overrides):
    train(tiny_config("zoo/objects-fast", folder, *OVERFIT.split(), *overrides))
    return folder / "model_final.safetensors"


def test_a_student_stays_nearer_to_its_teacher_than_a_plain_fine_tune(scenes, tmp_path):
    teacher = run(tmp_path / "teacher", "SOLVER.MAX_ITER", 60)
    student = "MODEL.WEIGHTS", teacher, "MODEL.ENCODER.MERGE", 0.5, "SOLVER.MAX_ITER", 30
    plain = run(tmp_path / "plain", *student)
    taught = run(tmp_path / "taught", *student, "SOLVER.DISTILL", True)
    photos = [record["file_name"] for record in load_dataset("scenes_train").records]
    wanted, free, held = (
        np.concatenate([p.saliency for p in Predictor(weights, eager=True)(photos)], axis=None)
        for weights in (teacher, plain, taught)
    )
    assert np.abs(held - wanted).mean() < np.abs(free - wanted).mean() / 2
    logged = (tmp_path / "taught/metrics.json").read_text().splitlines()
    assert json.loads(logged[0])["loss_teacher"] > 0


def test_it_needs_a_teacher(scenes, tmp_path):
    with pytest.raises(UserError, match="needs a trained model"):
        run(tmp_path, "SOLVER.DISTILL", True)


def test_a_fine_tune_of_a_stopped_student_runs_to_its_end_on_its_own_labels(scenes, tmp_path):
    teacher = "MODEL.WEIGHTS", run(tmp_path / "teacher"), "SOLVER.DISTILL", True
    student = run(tmp_path / "student", *teacher, "SOLVER.STOP_ITER", 1)
    words = "train", "MODEL.WEIGHTS", student, "SOLVER.MAX_ITER", 3, "OUTPUT_DIR", tmp_path / "next"
    assert main(list(map(str, words))) == 0
    last = json.loads((tmp_path / "next/metrics.json").read_text().splitlines()[-1])
    assert last["iteration"] == 2 and "loss_teacher" not in last
