import cv2
import onnx

from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.onnx import runtime as onnx_runtime


def test_the_predictors_graph_has_fused_attention_and_all_but_four_layers_in_eight_bits():
    model = Model.find("objects-fast")
    operators = [node.op_type for node in onnx.load(onnx_runtime.graph_of(model)).graph.node]
    blocks = max(model.cfg.MODEL.ENCODER.FEATURES) + 1
    assert operators.count("Attention") == blocks
    assert operators.count("MatMulInteger") == 4 * blocks - 4


def test_a_processor_without_vnni_gets_an_export_of_its_own(monkeypatch):
    monkeypatch.setattr(onnx_runtime, "cached_export", lambda name, recipe, *rest: recipe)
    recipes = set()
    for has_vnni, bits in ((False, 7), (True, 8)):
        monkeypatch.setattr(cv2, "checkHardwareSupport", lambda feature, answer=has_vnni: answer)
        assert onnx_runtime.integer_weight_bits() == bits
        recipes.add(onnx_runtime.graph_of(Model.find("objects-fast")))
    assert len(recipes) == 2
