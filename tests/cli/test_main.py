import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.weights import read_state, write_weights
from conn_mask_rcnn.cli import COMMANDS, main

WITHOUT_DETECTRON2 = """
import json, sys
sys.modules["detectron2"] = None
from conn_mask_rcnn.cli import main
print([main(command) for command in json.loads(sys.argv[1])])
"""
ALL_HELP = """
import contextlib, sys
from conn_mask_rcnn.cli import COMMANDS, main
for words in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
print({"torch", "numpy", "cv2", "detectron2"} & set(sys.modules))
"""


def python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_every_command_has_help_that_loads_no_heavy_library():
    printed = python(ALL_HELP).stdout
    assert all(f"usage: connnet {name}" in printed for name in COMMANDS)
    assert printed.endswith("set()\n")


def test_without_detectron2_only_training_and_rcnns_ask_for_it(trained, scenes, tmp_path):
    predict = ["predict", scenes / "images", "--output", tmp_path, "--eager", "--model"]
    commands = [
        [*predict, trained("instances")],
        ["convert", "instances", scenes / "images", scenes / "masks", "--name", "plain"],
        ["evaluate", "maps", tmp_path / "map", scenes / "masks"],
        ["evaluate", "instances", tmp_path / "instances.json", tmp_path / "plain" / "all.json"],
        [*predict, trained("rcnn")],
        ["train", "--config-file", "connnet_fpn"],
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DETECTRON2_DATASETS", str(tmp_path))
        done = python(WITHOUT_DETECTRON2, json.dumps(commands, default=str))
    assert done.stdout.endswith("[0, 0, 0, 0, 1, 1]\n")
    assert done.stderr.count("needs Detectron2: run `make env`") == 2


@pytest.mark.parametrize("command", ["train", "predict", "export"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("missing", "no such weights file"),
        ("empty", "is empty"),
        ("truncated", "not a whole"),
        ("foreign", "carries no config"),
        ("no tensors", "is missing"),
        ("mismatched", "do not fit"),
    ],
)
def test_bad_weights_stop_every_command_with_the_cause(
    command, fault, cause, trained, scenes, tmp_path, capsys
):
    good, bad, output = trained("connnet"), tmp_path / "bad.safetensors", tmp_path / "out.onnx"
    header = read_header(good)
    if fault in ("empty", "truncated"):
        bad.write_bytes(good.read_bytes()[: -100 if fault == "truncated" else 0])
    elif fault == "foreign":
        save_file({"weight": torch.ones(1)}, bad)
    elif fault == "no tensors":
        write_weights(bad, {}, header)
    elif fault == "mismatched":
        header.config["MODEL"]["CONNECTIVITY"]["NEIGHBORHOOD"] = "N4"
        write_weights(bad, read_state(good), header)
    arguments = {
        "train": ["--eval-only", "MODEL.WEIGHTS", bad, "OUTPUT_DIR", output],
        "predict": [scenes / "images", "--model", bad, "--output", output],
        "export": ["--model", bad, "--output", output],
    }
    assert main([command, *map(str, arguments[command])]) == 1
    message = capsys.readouterr().err
    assert str(bad) in message and cause in message and not output.exists()
