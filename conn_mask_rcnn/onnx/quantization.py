"""Exporting the wide linear layers of a network, mostly its transformer's, in 8-bit integers."""

import re
from functools import partial

import torch
from torch import Tensor, nn

from conn_mask_rcnn.onnx.shipped_graphs import LARGEST_WEIGHT, largest_weight

_WIDE = re.compile(r"\.blocks\.|grouping\.(reduce|rounds\.\d+\.update)")
# In DINOv2-S, these four layers cause 60% of the squared error that all 48 would.
_SENSITIVE = re.compile(r"encoder\.\S*\.blocks\.(0\.attn\.proj|0\.mlp\.fc\d|2\.mlp\.fc2)\b")


def quantize_blocks(network: nn.Module, weight_bits: int) -> None:
    """In place. From then on the network can only be exported, and not run.

    `weight_bits` is 7 or 8. With 8, sums overflow on x86 processors that lack VNNI.
    """
    largest = torch.tensor(largest_weight(weight_bits))
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Linear) and _WIDE.search(name) and not _SENSITIVE.search(name):
            layer.register_buffer(LARGEST_WEIGHT, largest)
            layer.forward = partial(_integer_product, layer)  # type: ignore[method-assign]


def _integer_product(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """The weights have a scale for each output, and the inputs get one as they arrive."""
    weight = layer.weight.T
    scales = weight.abs().amax(0).clamp(min=1e-12) / getattr(layer, LARGEST_WEIGHT)
    levels, scale, zero = torch.onnx.ops.symbolic_multi_out(
        "DynamicQuantizeLinear",
        [inputs],
        dtypes=(torch.uint8, torch.float32, torch.uint8),
        shapes=(inputs.shape, (), ()),
    )
    sums = torch.onnx.ops.symbolic(
        "MatMulInteger",
        [levels, (weight / scales).round().to(torch.int8), zero],
        dtype=torch.int32,
        shape=(*inputs.shape[:-1], layer.out_features),
    )
    outputs = sums.float() * (scale * scales)
    return outputs if layer.bias is None else outputs + layer.bias
