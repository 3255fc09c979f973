"""The zoo's networks as ONNX graphs without weights, so that predicting needs no torch.

A graph takes the tensors as their files hold them. It merges the low-rank updates and rounds to
8 bits by itself, which ONNX Runtime works out once, when they are bound.

The graphs named "grouping" serve the files that users fine-tuned from release 0.3.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fvcore.common.config import CfgNode
from safetensors.numpy import load_file

from conn_mask_rcnn.checkpoints.header import OPTIMIZER_PREFIX, misfit, read_header
from conn_mask_rcnn.config.kinds import max_instances
from conn_mask_rcnn.config.values import flatten, is_under
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.networks.pretrained import pretrained_file

GRAPH_FOLDER = Path(__file__).with_name("zoo_graphs")
# The names of the tensors that the weights file does not hold.
BACKBONE_PREFIX, LARGEST_WEIGHT = "backbone/", "largest_weight"

_SHAPING_KEYS = (
    "MODEL.META_ARCHITECTURE",
    "MODEL.INT8",
    "MODEL.ENCODER",
    "MODEL.CONNNET",
    "MODEL.INSTANCES",
    "MODEL.CONNECTIVITY.NEIGHBORHOOD",
    "MODEL.CONNECTIVITY.MIN_LINKS",
)
_FREE_KEYS = "MODEL.ENCODER.FILE", "MODEL.INSTANCES.SCORE_THRESHOLD"


def graph_settings(cfg: CfgNode) -> dict[str, Any]:
    """All of a config that shapes its graph."""
    keys = flatten(cfg.MODEL, "MODEL.")
    shaping = {k: v for k, v in keys.items() if is_under(k, _SHAPING_KEYS) and k not in _FREE_KEYS}
    if offsets := keys["MODEL.CONNECTIVITY.OFFSETS"]:  # no shipped graph has any
        shaping["offsets"] = offsets
    return shaping | {"instances": max_instances(cfg)}


def largest_weight(bits: int) -> np.ndarray:
    return np.array(2 ** (bits - 1) - 1, np.float32)


@dataclass(frozen=True)
class ShippedGraph:
    file: Path
    shapes: dict[str, list[int]]  # of the tensors that it leaves out

    @classmethod
    def find(cls, cfg: CfgNode) -> "ShippedGraph | None":
        settings = graph_settings(cfg)
        for description in GRAPH_FOLDER.glob("*.json"):
            about = json.loads(description.read_bytes())
            if about["settings"] == settings:
                return cls(description.with_suffix(".onnx"), about["shapes"])
        return None

    def tensors_for(self, model: Model, bits: int) -> dict[str, np.ndarray]:
        """What it leaves out, as float32, or an error that says why the model does not fit."""
        tensors = source_tensors(model, bits)
        problems = [
            f"{name} is not in the model"
            for name in tensors
            if name not in self.shapes and not name.startswith(BACKBONE_PREFIX)
        ]
        for name, shape in self.shapes.items():
            if name not in tensors:
                problems.append(f"{name} is missing")
            elif list(tensors[name].shape) != shape:
                problems.append(f"{name} is {tensors[name].shape}, not {tuple(shape)}")
            elif not np.isfinite(tensors[name]).all():
                problems.append(f"{name} is not finite")
        if problems:
            raise misfit(model.weights, problems)
        return {name: tensors[name] for name in self.shapes}


def source_tensors(model: Model, bits: int) -> dict[str, np.ndarray]:
    """The real-valued tensors of a model's file and of its frozen backbone, as float32."""
    backbone = pretrained_file(model.cfg.MODEL.ENCODER, trusted=False)
    read_header(model.weights).check_backbone(model.weights, backbone)
    tensors = {BACKBONE_PREFIX + name: tensor for name, tensor in load_file(backbone).items()}
    tensors |= load_file(model.weights) | {LARGEST_WEIGHT: largest_weight(bits)}
    return {
        name: tensor.astype(np.float32, copy=False)
        for name, tensor in tensors.items()
        if tensor.dtype.kind == "f" and not name.startswith(OPTIMIZER_PREFIX)
    }
