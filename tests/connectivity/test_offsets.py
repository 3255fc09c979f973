"""A neighbourhood of the user's own, from training to prediction and export."""

import numpy as np
import pytest

pytest.importorskip("detectron2")

import onnxruntime
import torch
from detectron2.config import LazyCall, instantiate
from detectron2.layers import ShapeSpec

from conn_mask_rcnn import Predictor, UserError
from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.scenes import generate_scene
from conn_mask_rcnn.plugin import ConnectivityMaskHead
from conn_mask_rcnn.training import Trainer
from conn_mask_rcnn.training.run import train
from tests.tiny import recipe_config, scores_of, tiny_config

# Near, lopsided, and farther sideways than up or down.
OFFSETS = [[0, 1], [1, 2], [0, 9]]
SETTING = "MODEL.CONNECTIVITY.OFFSETS", OFFSETS


def test_a_connnet_learns_them_and_keeps_them_in_a_flip_and_an_export(scenes, tmp_path):
    train(recipe_config("connnet", tmp_path, *SETTING))
    assert scores_of(tmp_path)["max_f"] > 80
    photo, _ = generate_scene(0, 53, 71)
    plain = Predictor(tmp_path, eager=True)(photo)
    averaged = Predictor(tmp_path, eager=True, tta=True)(photo)
    assert plain.mask.any() and np.mean(plain.mask == averaged.mask) > 0.9

    exported = str(tmp_path / "model.onnx")
    assert main(["export", "--model", str(tmp_path), "--output", exported]) == 0
    session = onnxruntime.InferenceSession(exported)
    assert session.run(None, {"image": photo})[0] == pytest.approx(plain.saliency, abs=0.02)
    assert not session.run(None, {"image": photo[:1, :1]})[1].any()  # smaller than any offset


@pytest.mark.parametrize("name", ["zoo/instances", "conn_mask_rcnn"])
def test_an_instance_model_stores_them_with_its_weights(name, scenes, tmp_path):
    trainer = Trainer(tiny_config(name, tmp_path, *SETTING))
    trainer.train()
    (links,) = {len(part.links) for part in trainer.model.modules() if hasattr(part, "links")}
    assert links == 6
    stored = read_header(tmp_path / "model_final.safetensors").config["MODEL"]["CONNECTIVITY"]
    assert stored["OFFSETS"] == OFFSETS
    assert Predictor(tmp_path, eager=True)(generate_scene(0, 53, 71)[0]).mask.shape == (53, 71)


def test_a_lazy_config_takes_those_that_fit_in_a_box():
    shape = ShapeSpec(channels=4, height=7, width=7)
    lazy = LazyCall(ConnectivityMaskHead)(input_shape=shape, conv_dims=[4, 4], links=OFFSETS)
    assert instantiate(lazy).layers(torch.rand(2, 4, 7, 7)).shape == (2, 6, 14, 14)
    with pytest.raises(UserError, match=r"OFFSETS.*14"):
        ConnectivityMaskHead(shape, conv_dims=[4, 4], links=[[0, 14]])
