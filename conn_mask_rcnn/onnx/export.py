"""A pipeline as one ONNX graph, with its pre- and post-processing inside."""

from pathlib import Path
from typing import TypeGuard

import onnx
import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.matting.export import WholeMatte
from conn_mask_rcnn.networks.pipeline import Pipeline, split_owners
from conn_mask_rcnn.onnx.quantization import quantize_blocks
from conn_mask_rcnn.onnx.sessions import bind
from conn_mask_rcnn.onnx.tracing import trace

IMAGE_AXES = {"image": {0: "height", 1: "width"}}
PREDICTOR_OPSET = 23


class _MapsGraph(nn.Module):
    def __init__(self, pipeline: Pipeline, weight_bits: int) -> None:
        """`weight_bits` is 32 for float32, or as `quantize_blocks` takes it."""
        super().__init__()
        if weight_bits < 32:
            quantize_blocks(pipeline.network, weight_bits)
        self.pipeline = pipeline

    def forward(self, image: Tensor, thresholds: Tensor) -> tuple[Tensor, ...]:
        """uint8 (H, W, 3) RGB and the (2,) mask and score thresholds, to the fields of `Maps`."""
        photos = image.permute(2, 0, 1).unsqueeze(0).float()
        coarse = self.pipeline.predict(self.pipeline.shrink(photos), thresholds[1])
        fields = self.pipeline.enlarge(coarse, photos.shape[-2:], thresholds[0])
        return tuple(field[0] for field in fields)


class _PredictionGraph(nn.Module):
    thresholds: Tensor

    def __init__(self, maps: _MapsGraph, thresholds: tuple[float, float], matte: bool) -> None:
        super().__init__()
        self.maps = maps
        self.matte = WholeMatte() if matte else None
        self.register_buffer("thresholds", torch.tensor(thresholds, dtype=torch.float32))

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """uint8 (H, W, 3) RGB to any matte, and then the fields of `Prediction`."""
        saliency, *instances = self.maps(image, self.thresholds)
        subject = saliency > self.thresholds[0]
        fields = [saliency, subject]
        if instances:
            owners, scores = instances[:2]
            masks, boxes, found = split_owners(owners, scores.shape[0])
            fields += [masks, scores.index_select(0, found), boxes]
            subject = owners > 0
        return tuple(fields) if self.matte is None else (self.matte(image, subject), *fields)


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
    pipeline: Pipeline,
    path: Path,
    thresholds: tuple[float, float],
    *,
    int8: bool = False,
    matte: bool = False,
) -> None:
    """Write a graph from "image" to outputs that are named as the fields of `Prediction`.

    Args:
        thresholds: for masks and for scores.
        int8: quantise the linear layers of the transformer blocks.
        matte: give "alpha" too, as the first output.
    """
    # This file is for any runtime and processor, so it has an older opset and safe weights.
    graph = _PredictionGraph(_MapsGraph(pipeline, 7 if int8 else 32), thresholds, matte)
    names = ["saliency", "mask", "masks", "scores", "boxes"]
    if matte:
        names.insert(0, "alpha")
    model = trace(graph, {"image": predictor_inputs()["image"]}, IMAGE_AXES, names)
    if int8:  # so that the file holds the integers, and not what they are made from
        opsets = list(model.opset_import)
        model = onnx.load_from_string(bind(model.SerializeToString(), {}, threads=1))
        model.ClearField("opset_import")  # ONNX Runtime lists all that it knows
        model.opset_import.extend(opsets)
    write_atomically(path, model.SerializeToString())


def export_for_predictor(pipeline: Pipeline, *, weight_bits: int) -> bytes:
    graph = predictor_graph(pipeline, weight_bits=weight_bits)
    model = trace(graph, predictor_inputs(), IMAGE_AXES, Maps._fields, opset=PREDICTOR_OPSET)
    return bytes(model.SerializeToString())


def predictor_graph(pipeline: Pipeline, *, weight_bits: int) -> nn.Module:
    """What `OnnxRuntime` runs, whose thresholds are an input. It uses up `pipeline`."""
    maps = _MapsGraph(pipeline, weight_bits)
    for module in list(maps.modules()):
        if type(module) is Block and _OnnxAttention.can_replace(module.attn):
            module.attn = _OnnxAttention(module.attn)
    return maps


def predictor_inputs() -> dict[str, Tensor]:
    return {"image": torch.zeros(300, 400, 3, dtype=torch.uint8), "thresholds": torch.zeros(2)}
