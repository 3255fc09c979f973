import onnx

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.inference.onnx_runtime import cached_export_path


def test_the_predictors_graph_has_fused_attention_and_all_but_four_layers_in_eight_bits():
    model = Predictor("instances", device="cpu").model
    operators = [node.op_type for node in onnx.load(cached_export_path(model.weights)).graph.node]
    blocks = max(model.cfg.MODEL.ENCODER.FEATURES) + 1 + model.cfg.MODEL.INSTANCES.DEPTH
    assert operators.count("Attention") == blocks
    assert operators.count("MatMulInteger") == 4 * blocks - 4
