"""A pipeline as one ONNX graph, with its pre- and post-processing inside."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeGuard

import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.inference.prediction import Maps
from conn_mask_rcnn.inference.quantization import quantize_blocks
from conn_mask_rcnn.networks.folding import fold_constants
from conn_mask_rcnn.networks.pipeline import Pipeline, split_owners

PRODUCER = "conn_mask_rcnn"


class _MapsGraph(nn.Module):
    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        fold_constants(pipeline.network)
        self.pipeline = pipeline

    def forward(self, image: Tensor, thresholds: Tensor) -> tuple[Tensor, ...]:
        """uint8 (H, W, 3) RGB and the (2,) mask and score thresholds, to the fields of `Maps`."""
        photos = image.permute(2, 0, 1).unsqueeze(0).float()
        coarse = self.pipeline.predict(self.pipeline.shrink(photos), thresholds[1])
        return tuple(field[0] for field in self.pipeline.enlarge(coarse, photos, thresholds[0]))


class _PredictionGraph(nn.Module):
    thresholds: Tensor

    def __init__(self, maps: _MapsGraph, thresholds: tuple[float, float]) -> None:
        super().__init__()
        self.maps = maps
        self.register_buffer("thresholds", torch.tensor(thresholds, dtype=torch.float32))

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """uint8 (H, W, 3) RGB to the fields of `Prediction`."""
        saliency, *instances = self.maps(image, self.thresholds)
        maps = saliency, saliency > self.thresholds[0]
        if not instances:
            return maps
        owners, scores = instances
        masks, boxes, found = split_owners(owners, scores.shape[0])
        return *maps, masks, scores.index_select(0, found), boxes


class _OnnxAttention(nn.Module):
    """timm's attention as ONNX's own operator, which needs no copies to tell the heads apart."""

    def __init__(self, attention: Attention) -> None:
        super().__init__()
        self.heads, self.qkv, self.proj = attention.num_heads, attention.qkv, attention.proj

    @staticmethod
    def can_replace(module: object) -> TypeGuard[Attention]:
        """Whether it is attention with nothing between its two linear layers."""
        parts = nn.Identity, nn.Dropout
        return type(module) is Attention and all(
            isinstance(part, parts) or name in ("qkv", "proj")
            for name, part in module.named_children()
        )

    def forward(self, tokens: Tensor, **unused_masking: object) -> Tensor:
        """(N, L, C) to the same shape."""
        queries, keys, values = self.qkv(tokens).chunk(3, dim=-1)
        attended, *_ = torch.onnx.ops.attention(
            queries, keys, values, q_num_heads=self.heads, kv_num_heads=self.heads
        )
        return self.proj(attended)


def export_onnx(
    pipeline: Pipeline, path: Path, thresholds: tuple[float, float], *, int8: bool = False
) -> None:
    """Write a graph from "image" to outputs that are named as the fields of `Prediction`.

    Args:
        thresholds: for masks and for scores.
        int8: quantise the linear layers of the transformer blocks.
    """
    maps, names = _MapsGraph(pipeline), ["saliency", "mask", "masks", "scores", "boxes"]
    # This file is for any runtime and processor, so it has an older opset and safe weights.
    graph = _PredictionGraph(maps, thresholds)
    write_atomically(path, _export(graph, {}, names, opset=20, weight_bits=7 if int8 else 32))


def export_for_predictor(pipeline: Pipeline, *, weight_bits: int) -> bytes:
    """The graph that `OnnxRuntime` runs, whose thresholds are an input.

    `weight_bits` is 32 for float32, or as `quantize_blocks` takes it.
    """
    maps = _MapsGraph(pipeline)
    for module in list(maps.modules()):
        if type(module) is Block and _OnnxAttention.can_replace(module.attn):
            module.attn = _OnnxAttention(module.attn)
    return _export(
        maps, {"thresholds": torch.zeros(2)}, Maps._fields, opset=23, weight_bits=weight_bits
    )


def _export(
    graph: nn.Module,
    settings: dict[str, Tensor],
    outputs: Sequence[str],
    *,
    opset: int,
    weight_bits: int,
) -> bytes:
    """Of the names in `outputs`, as many are used as the graph has outputs."""
    inputs = {"image": torch.zeros(300, 400, 3, dtype=torch.uint8)} | settings
    with torch.no_grad():
        outputs = outputs[: len(graph.eval()(*inputs.values()))]
    with _quietly():
        program = torch.onnx.export(
            graph.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes={"image": {0: "height", 1: "width"}} | {name: {} for name in settings},
            opset_version=opset,
            verbose=False,
        )
        assert program is not None
        model = program.model_proto
        if weight_bits < 32:
            model = quantize_blocks(model, weight_bits)
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this machine
    model.producer_name = PRODUCER
    return bytes(model.SerializeToString())


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantiser report their inner workings as warnings."""
    # Without a handler of its own, the root logger would gain one that prints.
    before, handler = logging.root.manager.disable, logging.NullHandler()
    logging.disable(logging.WARNING)
    logging.root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)
        logging.disable(before)
