"""The trainer on models and data that are not quite what the shipped configs have."""

import pytest

from conn_mask_rcnn import UserError
from conn_mask_rcnn.plugin.initialization import initialize_model
from conn_mask_rcnn.training import Trainer
from tests.tiny import tiny_config


def test_a_test_size_is_refused_for_a_canvas_even_without_test_sets(scenes):
    with pytest.raises(UserError, match=r"INPUT\.MIN_SIZE_TEST"):
        Trainer(tiny_config("zoo/objects", "", "INPUT.MIN_SIZE_TEST", 800))


def test_weights_are_not_read_with_other_offsets(scenes, tmp_path):
    offsets = "MODEL.CONNECTIVITY.OFFSETS"
    Trainer(tiny_config("connnet_fpn", tmp_path, offsets, [[0, 1], [1, 0]])).train()
    cfg = tiny_config("connnet_fpn", "", "MODEL.WEIGHTS", tmp_path, offsets, [[0, 2], [2, 0]])
    with pytest.raises(UserError, match=r"model_final.*offsets"):
        initialize_model(cfg, strict=True)
