"""What a weights file from a stranger can make the product do."""

import subprocess
import sys
from dataclasses import replace

import pytest

from conn_mask_rcnn import Predictor, UserError
from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.weights import read_state, write_weights
from conn_mask_rcnn.checkpoints.zoo import find_weights
from conn_mask_rcnn.config import config_to_values, merge_overrides

_LOAD_UNDER_CAPS = """
import resource, sys
from conn_mask_rcnn import Predictor, UserError
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
for path in sys.argv[1:]:
    try:
        Predictor(path, device="cpu")
    except UserError as error:
        print(error)
"""


def edited(source, target, changes):
    header = read_header(source)
    cfg = header.cfg()
    merge_overrides(cfg, changes.split())
    write_weights(target, read_state(source), replace(header, config=config_to_values(cfg)))
    return target


def test_giant_stated_sizes_are_refused_within_caps_on_memory_and_time(trained, tmp_path):
    cases = [
        ("instances", "MODEL.CONNNET.DIM 65536", "parameters"),
        ("instances", "MODEL.ENCODER.NAME vit_giant_patch16_gap_224", "parameters"),
        ("instances", "MODEL.ENCODER.LORA_RANK 1000000", "parameters"),
        ("instances", "MODEL.CONNNET.CANVAS 64000", "CANVAS is 64000"),
        ("instances", "MODEL.CONNNET.CANVAS 2048 MODEL.ENCODER.PATCH 1", "number of patches"),
        ("instances", "MODEL.INSTANCES.DEPTH 1000000000", "DEPTH"),
        ("connnet", "INPUT.MIN_SIZE_TEST 90000", "MIN_SIZE_TEST"),
        ("rcnn", "MODEL.ROI_BOX_HEAD.FC_DIM 100000000", "parameters"),
    ]
    files = [
        edited(trained(k), tmp_path / f"{n}", change) for n, (k, change, _) in enumerate(cases)
    ]
    command = [sys.executable, "-c", _LOAD_UNDER_CAPS, *files]
    refusals = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    for refusal, file, (*_, cause) in zip(refusals.splitlines(), files, cases, strict=True):
        assert refusal.startswith(f"{file}: ") and cause in refusal


def test_it_cannot_have_a_model_of_its_choice_downloaded(tmp_path):
    change = "MODEL.ENCODER.NAME vit_giant_patch14_dinov2.lvd142m"
    with pytest.raises(UserError, match="hf download timm/vit_giant"):
        Predictor(edited(find_weights("objects"), tmp_path / "a", change))


def test_a_wrong_backbone_is_refused_even_when_the_export_is_cached(tmp_path):
    Predictor("objects-fast", device="cpu")
    (tmp_path / "other").write_text("weights")
    with pytest.raises(UserError, match="other differs"):
        Predictor("objects-fast", device="cpu", backbone=tmp_path / "other")
