import os
import pickle
import re

import pytest
import timm
import torch

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.plugin import load_config
from conn_mask_rcnn.plugin.initialization import initialize_model
from conn_mask_rcnn.training.run import train
from tests.tiny import tiny_config

FROZEN_NORMS = ("MODEL.ENCODER.PRETRAINED", True)
IMAGENET = "connnet://imagenet/resnet50.tv_in1k"
TRUSTED = ("MODEL.ALLOW_PICKLE", True)
DETECTRON2_TO_CAFFE2 = (
    (r"^stem\.conv1\.norm\.", "res_conv1_bn_"),
    (r"^stem\.", ""),
    (r"shortcut", "branch1"),
    (r"\.conv(\d)", lambda match: f".branch2{'abc'[int(match[1]) - 1]}"),
    (r"\.norm\.", "_bn_"),
    (r"bn_weight$", "bn_s"),
    (r"weight$", "w"),
    (r"bias$", "b"),
    (r"\.", "_"),
)


class MakesAFolder:
    """Shows whether a file was unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def start_from(weights, *overrides, name="conn_mask_rcnn", strict=False):
    cfg = tiny_config(name, "", "MODEL.WEIGHTS", weights, *overrides)
    return initialize_model(cfg, strict=strict)


def randomized(module):
    return {
        n: torch.rand_like(t) if t.is_floating_point() else t
        for n, t in module.state_dict().items()
    }


@pytest.mark.parametrize("depth", [18, 50])
def test_detectron2s_resnet_gives_timms_features_from_the_hubs_weights(depth):
    name = f"resnet{depth}.tv_in1k"
    options = f"MODEL.DEVICE cpu MODEL.ENCODER.NAME {name} MODEL.RESNETS.DEPTH {depth} "
    options += f"MODEL.RESNETS.RES2_OUT_CHANNELS {64 if depth == 18 else 256}"
    model = initialize_model(load_config("conn_mask_rcnn", options.split()), strict=False).eval()
    reference = timm.create_model(name, pretrained=True, features_only=True).eval()
    mean, std = (torch.tensor(reference.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    image = torch.rand(3, 64, 96)
    with torch.no_grad():
        ours = model.backbone.bottom_up(model.preprocess_image([{"image": 255 * image}]).tensor)
        theirs = reference((image[None] - mean) / std)[1:]
    torch.testing.assert_close(list(ours.values()), theirs, atol=1e-3, rtol=1e-3)


def test_the_c4_models_head_gets_the_last_stage_of_the_hubs_weights():
    cfg = load_config("fcn_vs_rcnn/mask_rcnn_c4_r50", ["MODEL.DEVICE", "cpu"])
    res5 = initialize_model(cfg, strict=False).roi_heads.res5.eval()
    layer4 = timm.create_model("resnet50.tv_in1k", pretrained=True).layer4.eval()
    regions = torch.rand(1, 1024, 4, 4)
    torch.testing.assert_close(res5(regions), layer4(regions), atol=1e-3, rtol=1e-3)


def test_the_hubs_weights_are_refused_where_they_would_be_misread():
    with pytest.raises(UserError, match="STRIDE_IN_1X1 False"):
        start_from(IMAGENET, *FROZEN_NORMS, "MODEL.RESNETS.STRIDE_IN_1X1", True)


def test_a_caffe2_imagenet_pickle_starts_the_backbone(tmp_path):
    state = randomized(start_from("").backbone.bottom_up)
    state = {name: t for name, t in state.items() if name.endswith(("weight", "bias"))}
    blobs = {"fc1000_w": torch.rand(1000, 64).numpy()}
    for name, tensor in state.items():
        for pattern, replacement in DETECTRON2_TO_CAFFE2:
            name = re.sub(pattern, replacement, name)
        blobs[name] = blobs[f"{name}_momentum"] = tensor.numpy()
    assert {"conv1_w", "res_conv1_bn_s", "res2_0_branch2a_bn_b", "res5_0_branch1_w"} < set(blobs)
    (tmp_path / "R-50.pkl").write_bytes(pickle.dumps(blobs, protocol=2))
    loaded = start_from(tmp_path / "R-50.pkl", *TRUSTED).backbone.bottom_up.state_dict()
    torch.testing.assert_close({name: loaded[name] for name in state}, state)


@pytest.mark.parametrize("suffix", [".pkl", ".pth"])
def test_a_coco_mask_rcnn_starts_all_but_the_predictors(tmp_path, suffix, caplog):
    state = randomized(start_from("", "MODEL.ROI_HEADS.NUM_CLASSES", 80, name="mask_rcnn"))
    path = tmp_path / f"model_final{suffix}"
    if suffix == ".pkl":
        arrays = {name: tensor.numpy() for name, tensor in state.items()}
        path.write_bytes(pickle.dumps({"model": arrays, "__author__": "Detectron2 Model Zoo"}))
    else:
        torch.save({"model": state, "iteration": 89_999}, path)
    loaded = start_from(path, "MODEL.ALLOW_PICKLE", suffix == ".pkl").state_dict()
    fresh = {name.split(".")[-2] for name in state if not torch.equal(loaded[name], state[name])}
    assert fresh == {"cls_score", "bbox_pred", "predictor"}
    assert "INPUT.FORMAT" in caplog.text
    with pytest.raises(UserError, match=r"cls_score\.weight is \(81, 32\)"):
        start_from(path, *TRUSTED, strict=True)


def test_a_run_that_starts_from_a_pth_file_keeps_its_frozen_layers(scenes, tmp_path):
    first = start_from("", "MODEL.PIXEL_STD", [1e3] * 3)
    torch.save({"model": first.state_dict()}, tmp_path / "start.pth")
    settings = *FROZEN_NORMS, "MODEL.WEIGHTS", tmp_path / "start.pth"
    train(tiny_config("conn_mask_rcnn", tmp_path, *settings))
    last = start_from(tmp_path / "model_final.safetensors", *FROZEN_NORMS, strict=True)
    before, after = first.backbone.bottom_up, last.backbone.bottom_up
    assert torch.equal(before.stem.conv1.weight, after.stem.conv1.weight)
    assert not torch.equal(before.res3[0].conv1.weight, after.res3[0].conv1.weight)


@pytest.mark.parametrize("name", ["a.pkl", "a.pth", "a.safetensors", "a.bin"])
def test_no_code_runs_from_a_weights_file(tmp_path, name):
    content = {"model": MakesAFolder(tmp_path / "ran")}
    torch.save(content, tmp_path / "a.pth")
    if name != "a.pth":
        (tmp_path / name).write_bytes(pickle.dumps(content))
    with pytest.raises(UserError, match=r"ALLOW_PICKLE|not a whole \.safetensors"):
        start_from(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [({}, "is missing"), ({"fc.weight": torch.ones(1)}, "is missing"), ([1], "holds a list")],
)
def test_a_file_without_the_backbone_cannot_start_a_training(tmp_path, content, cause):
    torch.save(content, tmp_path / "a.pth")
    with pytest.raises(UserError, match=rf"a\.pth: .*{cause}"):
        start_from(tmp_path / "a.pth")


def test_other_pixel_statistics_than_in_training_are_refused(trained):
    with pytest.raises(UserError, match=r"trained with MODEL\.PIXEL_STD"):
        start_from(trained("rcnn"), "MODEL.PIXEL_STD", [1.0] * 3)


@pytest.mark.parametrize("heuristics", [False, True])
def test_a_deeper_resnet_is_not_cut_down_to_fit(tmp_path, heuristics):
    model = start_from("", "MODEL.RESNETS.DEPTH", 101)
    state = (model.backbone.bottom_up if heuristics else model).state_dict()
    torch.save({"model": state, "matching_heuristics": heuristics}, tmp_path / "a.pth")
    with pytest.raises(UserError, match=r"not.*res4\.\d+\."):
        start_from(tmp_path / "a.pth")


def test_a_pkl_that_torch_saved_is_read(tmp_path):
    state = randomized(start_from(""))
    torch.save({"model": state}, tmp_path / "a.pkl")
    loaded = start_from(tmp_path / "a.pkl", *TRUSTED, strict=True).backbone.bottom_up.stem
    assert torch.equal(loaded.conv1.weight, state["backbone.bottom_up.stem.conv1.weight"])
