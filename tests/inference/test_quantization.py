import cv2
import onnx
import pytest

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.inference.onnx_runtime import cached_export_path, integer_weight_bits


def test_the_predictors_graph_has_fused_attention_and_all_but_four_layers_in_eight_bits():
    model = Predictor("instances", device="cpu").model
    operators = [node.op_type for node in onnx.load(cached_export_path(model.weights)).graph.node]
    blocks = max(model.cfg.MODEL.ENCODER.FEATURES) + 1 + model.cfg.MODEL.INSTANCES.DEPTH
    assert operators.count("Attention") == blocks
    assert operators.count("MatMulInteger") == 4 * blocks - 4


def test_a_processor_without_vnni_gets_an_export_of_its_own(tmp_path):
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(b"any")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cv2, "checkHardwareSupport", lambda feature: False)
        assert integer_weight_bits() == 7
        without = cached_export_path(weights)
        patch.setattr(cv2, "checkHardwareSupport", lambda feature: True)
        assert integer_weight_bits() == 8
        assert cached_export_path(weights) != without
