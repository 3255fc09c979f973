"""Running the wide linear layers of an ONNX graph, mostly its transformer's, in 8-bit integers."""

import re
import tempfile
from pathlib import Path

import onnx
from onnxruntime.quantization import quantize_dynamic

_WIDE = re.compile(r"\.blocks\.|grouping\.(reduce|rounds\.\d+\.update)")
# In DINOv2-S, these four layers cause 60% of the squared error that all 48 would.
_SENSITIVE = re.compile(r"encoder\.\S*\.blocks\.(0\.attn\.proj|0\.mlp\.fc\d|2\.mlp\.fc2)\b")


def quantize_blocks(model: onnx.ModelProto, weight_bits: int) -> onnx.ModelProto:
    """`model` must still have the exporter's metadata, which names each node's module.

    `weight_bits` is 7 or 8. With 8, sums overflow on x86 processors that lack VNNI.
    """
    layers = [
        node.name
        for node in model.graph.node
        if _WIDE.search(modules := _modules_of(node)) and not _SENSITIVE.search(modules)
    ]
    # The quantiser transposes some weights, and older releases then trip over the recorded shapes.
    model.graph.ClearField("value_info")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        quantize_dynamic(
            model,
            path,
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=layers,
            per_channel=True,
            reduce_range=weight_bits == 7,
        )
        return onnx.load(path)


def _modules_of(node: onnx.NodeProto) -> str:
    return next((entry.value for entry in node.metadata_props if entry.key == "namespace"), "")
