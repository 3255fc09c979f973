"""Two CPU processes over gloo."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.training.run import evaluate
from tests.tiny import recipe_config, scores_of

TRAIN_NET = Path(__file__).parents[2] / "tools" / "train_net.py"


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))


def scores_in_one_process(cfg, dataset):
    run = Path(cfg.OUTPUT_DIR)
    cfg.MODEL.WEIGHTS = str(run / "model_final.safetensors")
    evaluate(cfg)
    return scores_of(*run.glob("eval_model_final_*"), dataset)


def test_num_gpus_trains_a_model_that_converges_and_scores_as_in_one_process(scenes, tmp_path):
    cfg, file = recipe_config("connnet", tmp_path), tmp_path / "run.yaml"
    cfg.DATASETS.VAL = ("scenes_val",)
    file.write_text(cfg.dump())
    assert main(["train", "--config-file", str(file), "--num-gpus", "2"]) == 0
    assert (tmp_path / "log.txt").read_text().count("processes: 2") == 1
    assert scores_of(tmp_path)["f"] > 85
    assert scores_of(tmp_path) == scores_in_one_process(cfg, "scenes_train")


def test_torchrun_fine_tunes_an_rcnn_and_scores_an_odd_number_of_images_alike(trained, tmp_path):
    cfg, file = recipe_config("rcnn", tmp_path), tmp_path / "run.yaml"
    cfg.MODEL.WEIGHTS, cfg.DATASETS.TEST = str(trained("rcnn")), ("scenes_train@not1of4",)
    cfg.SOLVER.MAX_ITER, cfg.SOLVER.BASE_LR = 3, 1e-4
    file.write_text(cfg.dump())
    torchrun = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"
    subprocess.run(
        [sys.executable, *torchrun.split(), TRAIN_NET, "--config-file", file], check=True
    )
    scores = scores_of(tmp_path, "scenes_train@not1of4")
    assert scores["map_r_50"] > 50
    assert scores == scores_in_one_process(cfg, "scenes_train@not1of4")


def test_several_machines_need_an_address(capsys):
    assert main(["train", "--config-file", "connnet_fpn", "--num-machines", "2"]) == 1
    assert "--dist-url" in capsys.readouterr().err
