"""What holds for every shipped config."""

import pytest
import torch

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.config import list_configs
from conn_mask_rcnn.config.values import flatten
from conn_mask_rcnn.datasets.scenes import generate_scene
from conn_mask_rcnn.plugin import load_config
from conn_mask_rcnn.plugin.evaluators import saliency_of
from conn_mask_rcnn.plugin.initialization import initialize_model
from conn_mask_rcnn.training.trainer import Trainer
from tests.tiny import tiny_config


def differences(first, second):
    a, b = flatten(load_config(first)), flatten(load_config(second))
    return {key for key in a if a[key] != b[key]} - {"OUTPUT_DIR"}


@pytest.mark.parametrize("name", list_configs())
def test_it_trains_predicts_at_an_odd_size_and_survives_its_weights_file(name, scenes, tmp_path):
    # DeepLab reads only res5, so its non-local block needs a res4 of several blocks to stand in.
    encoder = ["MODEL.ENCODER.NAME", "resnet18"] if name.endswith("deeplab_conn_plus") else []
    trainer = Trainer(tiny_config(name, tmp_path, "SOLVER.MAX_ITER", 1, *encoder))
    cfg, model = trainer.cfg, trainer.model
    before = [parameter.clone() for parameter in model.parameters()]
    trainer.train()
    assert not all(map(torch.equal, before, model.parameters()))
    # Distributed training stops at a parameter that gets no gradient.
    assert not [n for n, p in model.named_parameters() if p.requires_grad and p.grad is None]

    cfg.MODEL.WEIGHTS = str(tmp_path / "model_final.safetensors")
    loaded = initialize_model(cfg, strict=True)
    assert read_header(tmp_path / "model_final.safetensors").training_sets == ["scenes_train"]
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)

    photo, _ = generate_scene(0, 53, 71)
    with torch.no_grad():
        (output,) = loaded.eval()([{"image": torch.from_numpy(photo).permute(2, 0, 1)}])
    found = Predictor(cfg.MODEL.WEIGHTS, device="cpu", eager=True)(photo)
    assert saliency_of(output).shape == found.saliency.shape == (53, 71)
    assert ((found.saliency >= 0) & (found.saliency <= 1)).all()
    if "saliency" in output:
        assert output["saliency"].numpy() == pytest.approx(found.saliency, abs=1e-4)


def test_conn_mask_rcnn_differs_from_its_baseline_only_in_the_head():
    heads = {"MODEL.ROI_HEADS.NAME", "MODEL.ROI_MASK_HEAD.NAME"}
    assert differences("conn_mask_rcnn", "mask_rcnn") == heads


@pytest.mark.parametrize("backbone", ["blitznet", "deeplab", "fcn8", "fcn8_scratch", "fpn"])
def test_seg_conn_and_conn_plus_are_one_key_apart(backbone):
    seg, conn, plus = (f"connnet/{backbone}_{kind}" for kind in ("seg", "conn", "conn_plus"))
    assert differences(seg, conn) == {"MODEL.CONNECTIVITY.NEIGHBORHOOD"}
    assert differences(conn, plus) == {"MODEL.CONNNET.NON_LOCAL_STAGE"}


def test_no_two_configs_share_an_output_folder():
    assert len({load_config(name).OUTPUT_DIR for name in list_configs()}) == len(list_configs())


def test_the_papers_mask_rcnns_differ_only_in_the_mask_head():
    assert differences("paper/mask_rcnn", "paper/conn_mask_rcnn") == {"MODEL.ROI_MASK_HEAD.NAME"}
