"""The zoo's Conn Mask R-CNN, through each tool that takes it."""

import json
from pathlib import Path

import numpy as np
from detectron2.engine import DefaultPredictor
from skimage import data

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.storage import split_path
from conn_mask_rcnn.plugin import model_zoo
from tests.tiny import scores_of

CONFIG = Path(__file__).parents[2] / "configs/zoo/conn-mask-rcnn.yaml"


def test_eval_only_scores_the_shipped_weights(scenes, tmp_path):
    settings = ["DATASETS.TEST", "('scenes_test',)", "OUTPUT_DIR", str(tmp_path)]
    assert main(["train", "--config-file", str(CONFIG), "--eval-only", *settings]) == 0
    (folder,) = tmp_path.glob("eval_conn-mask-rcnn_*")
    assert scores_of(folder, "scenes_test")["ap50"] > 20


def test_detectron2s_predictor_finds_the_mask_that_ours_does():
    photo = data.chelsea()
    predictor = DefaultPredictor(model_zoo.get_config("zoo/conn-mask-rcnn", trained=True))
    theirs = predictor(np.ascontiguousarray(photo[..., ::-1]))["instances"].pred_masks[0].cpu()
    ours = Predictor("conn-mask-rcnn")(photo).masks[0]
    assert (ours & theirs.numpy()).sum() > 0.9 * (ours | theirs.numpy()).sum()


def test_a_fine_tune_has_the_classes_of_its_set(scenes, tmp_path):
    coco = json.loads(split_path("scenes", "val").read_text())
    coco["categories"] = [{"id": 1, "name": "odd"}, {"id": 2, "name": "even"}]
    for label in coco["annotations"]:
        label["category_id"] = 2 - label["id"] % 2
    (labels := tmp_path / "labels.json").write_text(json.dumps(coco))
    assert main(["convert", "coco", str(labels), str(scenes / "images"), "--name", "parity"]) == 0
    settings = "DATASETS.TRAIN ('parity_all',) MODEL.ROI_HEADS.NUM_CLASSES 2 SOLVER.MAX_ITER 2"
    settings += f" SOLVER.IMS_PER_BATCH 1 OUTPUT_DIR {tmp_path / 'run'}"
    assert main(["train", "--config-file", "finetune/conn-mask-rcnn", *settings.split()]) == 0
    assert Predictor(tmp_path / "run").class_names == ("odd", "even")
