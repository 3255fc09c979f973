"""Generating the graphs that `shipped_graphs` reads, from the PyTorch code."""

import json
import math
from collections.abc import Callable
from pathlib import Path

import torch
from timm.layers import resample_abs_pos_embed, resample_patch_embed
from torch import Tensor, nn
from torch.func import functional_call

from conn_mask_rcnn.checkpoints.weights import load_network
from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.networks.pipeline import Pipeline
from conn_mask_rcnn.onnx.export import (
    IMAGE_AXES,
    PREDICTOR_OPSET,
    predictor_graph,
    predictor_inputs,
)
from conn_mask_rcnn.onnx.shipped_graphs import (
    BACKBONE_PREFIX,
    GRAPH_FOLDER,
    LARGEST_WEIGHT,
    graph_settings,
    source_tensors,
)
from conn_mask_rcnn.onnx.tracing import leave_out, trace

_NETWORK, _VIT = "pipeline.network.", "pipeline.network.encoder.body.model."


def write_graph(model: Model, name: str, folder: Path = GRAPH_FOLDER) -> None:
    """`name`.onnx and its description, for any model of this one's shape on a frozen ViT."""
    network = load_network(model.weights, model.cfg, merged=False)
    maps = predictor_graph(Pipeline.from_config(model.cfg, network), weight_bits=8)
    tensors = {name: torch.tensor(array) for name, array in source_tensors(model, 8).items()}
    unbound = _Unbound(maps, tensors)
    tensors = {name: tensors[name] for name in unbound.sources.values()}
    inputs = predictor_inputs() | tensors
    graph = trace(unbound, inputs, IMAGE_AXES, Maps._fields, opset=PREDICTOR_OPSET)
    leave_out(graph, list(tensors))
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
    about = {"settings": graph_settings(model.cfg), "shapes": shapes}
    write_atomically(folder / f"{name}.onnx", graph.SerializeToString())
    write_atomically(folder / f"{name}.json", json.dumps(about) + "\n")


class _Unbound(nn.Module):
    """A module that takes its tensors as arguments, in the form that their files have."""

    def __init__(self, module: nn.Module, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.module = module
        state = dict([*module.named_parameters(), *module.named_buffers()])
        # By the module's name for a tensor, that of its file.
        self.sources = {name: s for name in state if (s := _source_of(name)) in tensors}
        # The backbone was made for another canvas and patch. timm adapts it as it loads.
        self._adapters: dict[str, Callable[[Tensor], Tensor]] = {}
        for name, adapter in (
            ("pos_embed", _grid_adapter),
            ("patch_embed.proj.weight", _patch_adapter),
        ):
            stored, used = tensors[BACKBONE_PREFIX + name].shape, state[_VIT + name].shape
            if stored != used:
                self._adapters[_VIT + name] = adapter(stored, used)

    def forward(self, image: Tensor, thresholds: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        state = dict(zip(self.sources, tensors, strict=True))
        state |= {name: adapt(state[name]) for name, adapt in self._adapters.items()}
        return functional_call(self.module, state, (image, thresholds))


def _source_of(name: str) -> str:
    if name.endswith(LARGEST_WEIGHT):
        return LARGEST_WEIGHT
    if name.startswith(_VIT) and not name.endswith((".up", ".down")):
        frozen = name.removeprefix(_VIT).replace("parametrizations.weight.original", "weight")
        return BACKBONE_PREFIX + frozen
    return name.removeprefix(_NETWORK)


def _grid_adapter(stored: torch.Size, used: torch.Size) -> Callable[[Tensor], Tensor]:
    """timm's resampling of (1, 1 + side ** 2, C) positions, as a product along each axis."""
    old, new = math.isqrt(stored[1] - 1), math.isqrt(used[1] - 1)
    rows = torch.eye(old).repeat_interleave(old, dim=0)[None]
    mixing = resample_abs_pos_embed(rows, [new, new], num_prefix_tokens=0)[0, ::new].clone()

    def adapt(positions: Tensor) -> Tensor:
        grid = positions[0, 1:].T.unflatten(1, (old, old))
        return torch.cat([positions[:, :1], (mixing @ grid @ mixing.T).flatten(1).T[None]], dim=1)

    return adapt


def _patch_adapter(stored: torch.Size, used: torch.Size) -> Callable[[Tensor], Tensor]:
    """timm's resampling of (C, 3, side, side) kernels, as one product."""
    pixels = torch.eye(stored[-1] ** 2).view(-1, 1, *stored[-2:])
    mixing = resample_patch_embed(pixels, list(used[-2:])).flatten(1)
    return lambda kernels: (kernels.flatten(2) @ mixing).reshape(used)
