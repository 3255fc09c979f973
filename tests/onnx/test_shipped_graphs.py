import subprocess
import sys

import numpy as np
import pytest
import torch
from skimage import data

from conn_mask_rcnn import Predictor, UserError
from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.weights import read_state, write_weights
from conn_mask_rcnn.checkpoints.zoo import SMALL_MODELS, find_weights
from conn_mask_rcnn.config import get_config
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.onnx.graph_writing import write_graph
from conn_mask_rcnn.onnx.runtime import OnnxRuntime
from conn_mask_rcnn.onnx.sessions import bind
from conn_mask_rcnn.onnx.shipped_graphs import ShippedGraph
from tests.samples import save

# As in a plain install.
WITHOUT_TORCH = """import sys
sys.modules.update(dict.fromkeys("torch timm onnx onnxscript detectron2 av scipy psutil".split()))
from conn_mask_rcnn.cli import main
for line in sys.argv[1:]:
    print("status", main(line.split()))"""


def changed(name, path, change):
    state = read_state(find_weights(name))
    change(state)
    write_weights(path, state, read_header(find_weights(name)))
    return path


@pytest.mark.parametrize("name", SMALL_MODELS)
def test_a_zoo_model_and_its_fine_tunes_have_a_graph_that_gives_what_pytorch_does(name):
    assert ShippedGraph.find(get_config(f"finetune/{name}")).file.stem == name
    fast, eager = (Predictor(name, device="cpu", eager=e)(data.astronaut()) for e in (False, True))
    assert np.abs(fast.saliency - eager.saliency).mean() < 0.01


@pytest.mark.parametrize("name", ["objects-fast", "instances-fast"])
def test_the_graph_is_what_the_code_generates_today(name, tmp_path):
    """If not, run tools/write_zoo_graphs.py."""
    model = Model.find(name)
    write_graph(model, name, tmp_path)
    shipped, outputs = ShippedGraph.find(model.cfg), []
    assert (tmp_path / f"{name}.json").read_text() == shipped.file.with_suffix(".json").read_text()
    for file in (shipped.file, tmp_path / f"{name}.onnx"):
        graph = bind(file.read_bytes(), shipped.tensors_for(model, 7), threads=1)
        outputs.append(OnnxRuntime(graph, 1)([data.chelsea()], 0.5, 0.3)[0]())
    for stored, fresh in zip(*outputs, strict=True):
        assert stored is fresh is None or np.abs(np.float32(stored) - fresh).mean() < 1e-3


@pytest.mark.parametrize("canvas", [256, 352])
def test_a_fine_tune_of_the_grouping_models_has_a_graph_too(canvas):
    cfg = get_config("finetune/instances")
    cfg.MODEL.ENCODER.update(PATCH=16, MERGE=0.25)
    cfg.MODEL.CONNNET.update(CANVAS=canvas, DIM=128)
    cfg.MODEL.INSTANCES.HEAD = "grouping"
    assert ShippedGraph.find(cfg).file.stem == f"grouping-{canvas}"


@pytest.mark.parametrize("setting", [{"MIN_LINKS": 2}, {"OFFSETS": ((0, 2), (2, 0))}])
def test_a_model_of_another_shape_has_none(setting):
    cfg = get_config("zoo/objects")
    cfg.MODEL.CONNECTIVITY.update(setting)
    assert ShippedGraph.find(cfg) is None


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda state: state.pop("decoder.narrow.bias"), "narrow.bias is missing"),
        (lambda state: state["decoder.narrow.bias"].fill_(torch.nan), "narrow.bias is not finite"),
        (lambda state: state.update({"decoder.narrow.bias": torch.ones(3)}), r"is \(3,\), not"),
        (lambda state: state.update(more=torch.ones(3)), "more is not in the model"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        Predictor(changed("objects-fast", tmp_path / "a.safetensors", change), device="cpu")


def test_without_torch_it_predicts_converts_scores_and_reports_and_says_what_needs_it(tmp_path):
    changed(
        "objects-fast", tmp_path / "tuned.safetensors", lambda s: s["decoder.narrow.bias"].mul_(2)
    )
    save(tmp_path / "in/a.png", data.astronaut())
    (tmp_path / "a.mp4").touch()
    working = [
        "predict in --model tuned.safetensors --output out --save map mask cutout",
        "convert binary in out/mask --name own",
        "evaluate maps out/map out/mask --structure",
        "report out/map --truth out/mask --output report",
    ]
    needy = ["export -o a.onnx", "predict in -o b --eager", "predict a.mp4 -o b", "train"]
    command = [sys.executable, "-c", WITHOUT_TORCH, *working, *needy]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    statuses = [line[-1] for line in ran.stdout.splitlines() if line.startswith("status")]
    assert statuses == list("00001111"), ran.stderr
    errors = [line for line in ran.stderr.splitlines() if "error" in line]
    assert ["'.[torch]'" in line for line in errors[:2]] == [True, True]
    assert "'.[video]'" in errors[2] and "Detectron2" in errors[3]
