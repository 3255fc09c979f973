import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.checkpoints.header import Header, read_header
from conn_mask_rcnn.checkpoints.weights import (
    load_state,
    read_optimizer_state,
    read_state,
    shrink_weights,
    write_weights,
)
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.scenes import generate_scene
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.map_files import read_map
from conn_mask_rcnn.training.run import evaluate, train
from tests.tiny import tiny_config

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "weights_v1"
PHOTO, _ = generate_scene(1, 64, 64)


def test_a_version_1_file_still_gives_the_map_that_it_gave_when_it_was_written():
    found = Predictor(VERSION_1 / "model.safetensors", device="cpu")(VERSION_1 / "photo.png")
    assert np.abs(255 * found.saliency - read_map(VERSION_1 / "map.png")).max() < 1
    assert 0.05 < found.mask.mean() < 0.6


@pytest.mark.parametrize("eager", [True, False])
def test_a_version_1_instance_model_still_gives_its_instances(eager):
    folder = VERSION_1.with_name("instances_v1")
    found = Predictor(folder / "model.safetensors", device="cpu", eager=eager)(folder / "photo.png")
    assert found.scores == pytest.approx([0.7237, 0.5935, 0.4467], abs=1e-3 if eager else 0.03)
    expected = read_map(folder / "owners.png") == np.arange(1, 4).reshape(-1, 1, 1)
    assert np.mean(found.masks == expected) > (0.9999 if eager else 0.995)


def test_a_version_1_file_still_starts_a_training_from_its_own_config(scenes, tmp_path):
    weights = VERSION_1 / "model.safetensors"
    options = ["MODEL.WEIGHTS", weights, "OUTPUT_DIR", tmp_path, "SOLVER.MAX_ITER", 1]
    assert main(["train", *map(str, options), "DATASETS.TRAIN", "('scenes_val',)"]) == 0
    header = read_header(tmp_path / "model_final.safetensors")
    assert header.training_sets == ["scenes_train", "scenes_val"]


def test_weights_header_and_optimizer_come_back_apart(tmp_path):
    state, moments = {"w": torch.rand(2, 3).T}, {"0/exp_avg": torch.rand(3)}
    header = Header({"SEED": 3}, ["föhn_train"], progress={"steps": 5})
    write_weights(tmp_path / "a", state, header, moments)
    assert read_header(tmp_path / "a") == header
    torch.testing.assert_close(read_state(tmp_path / "a"), state)
    torch.testing.assert_close(read_optimizer_state(tmp_path / "a"), moments)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    metadata = {"conn_mask_rcnn": json.dumps({"format_version": 2, "other": 1})}
    save_file({"w": torch.zeros(1)}, tmp_path / "new", metadata)
    with pytest.raises(UserError, match=r"new: .*version.*2"):
        read_header(tmp_path / "new")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bias": None}, "bias is missing"),
        ({"bias": torch.zeros(5)}, r"bias is \(5,\), not \(3,\)"),
        ({"bias": torch.full((3,), torch.nan)}, "bias is not finite"),
        ({"extra": torch.zeros(1)}, "extra is not in the model"),
    ],
)
def test_weights_that_do_not_fit_are_refused_before_any_is_loaded(change, cause):
    layer = nn.Linear(2, 3)
    state = {"weight": torch.zeros(3, 2), "bias": torch.zeros(3)} | change
    with pytest.raises(UserError, match=f"file: .*{cause}"):
        load_state(layer, {name: t for name, t in state.items() if t is not None}, "file")
    assert layer.weight.all()


def test_a_final_file_names_no_folder_of_the_machine_that_wrote_it(trained):
    weights = trained("connnet")
    assert str(weights.parent).encode() not in weights.read_bytes()
    assert not read_optimizer_state(weights)


def test_shrinking_drops_the_trainers_state_and_keeps_the_prediction(trained, tmp_path):
    weights, small = trained("connnet"), tmp_path / "small.safetensors"
    checkpoint = weights.with_name(weights.with_name("last_checkpoint").read_text())
    shrink_weights(checkpoint, small)
    assert small.stat().st_size < 0.6 * weights.stat().st_size
    assert read_header(small) == replace(read_header(checkpoint), progress={})
    full, half = (Predictor(path, device="cpu")(PHOTO).saliency for path in (weights, small))
    assert np.abs(full - half).max() < 0.02


def test_a_frozen_encoder_is_left_out_and_must_be_the_same_one_later(scenes, tmp_path):
    ours, other = tmp_path / "ours.safetensors", tmp_path / "other.safetensors"
    for path in (ours, other):
        save_file(timm.create_model("test_vit").state_dict(), path)
    settings = ["MODEL.ENCODER.PRETRAINED", True, "MODEL.ENCODER.FILE", ours]
    cfg = tiny_config("zoo/objects", tmp_path, *settings, "DATASETS.TEST", "('scenes_val',)")
    scores, weights = train(cfg), tmp_path / "model_final.safetensors"
    stored = [name for name in read_state(weights) if name.startswith("encoder.body")]
    assert stored and all(name.endswith((".up", ".down")) for name in stored)
    cfg.MODEL.WEIGHTS = str(weights)
    assert evaluate(cfg) == scores

    assert str(tmp_path).encode() not in weights.read_bytes()
    expected = Predictor(weights, eager=True, backbone=ours)(PHOTO).saliency
    moved = ours.rename(tmp_path / "moved.safetensors")
    assert np.array_equal(Predictor(weights, eager=True, backbone=moved)(PHOTO).saliency, expected)
    with pytest.raises(UserError, match=r"SHA-256 .*other\.safetensors differs"):
        Predictor(weights, eager=True, backbone=other)


def test_an_encoder_that_the_next_file_would_leave_out_cannot_be_replaced(trained, tmp_path):
    save_file(timm.create_model("test_vit").state_dict(), tmp_path / "vit.safetensors")
    frozen = "MODEL.ENCODER.PRETRAINED", True, "MODEL.ENCODER.FILE", tmp_path / "vit.safetensors"
    with pytest.raises(UserError, match=r"trained.*PRETRAINED False"):
        train(
            tiny_config("zoo/instances", tmp_path, *frozen, "MODEL.WEIGHTS", trained("instances"))
        )
