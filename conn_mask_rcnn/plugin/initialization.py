"""Building a model with the weights that its config asks for."""

import logging
import pickle
import re
import zipfile
from functools import partial, reduce
from pathlib import Path

import numpy as np
import torch
from detectron2.checkpoint.c2_model_loading import align_and_update_state_dicts
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from detectron2.utils.file_io import PathManager
from timm.models import load_state_dict
from torch import Tensor, nn

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.weights import (
    check_fit,
    has_frozen_encoder,
    load_state,
    read_state,
    without_pretraining,
)
from conn_mask_rcnn.checkpoints.zoo import find_weights
from conn_mask_rcnn.config.defaults import NETWORKS
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.pretrained import pretrained_file
from conn_mask_rcnn.plugin.meta_archs import NetworkModel, weight_holder

logger = logging.getLogger(__name__)

# Keys that change what the weights mean, but not their shapes.
_BINDING_KEYS = ("MODEL.ENCODER.NAME", "MODEL.ENCODER.FEATURES")
_RCNN_BINDING_KEYS = (
    "INPUT.FORMAT",
    "MODEL.PIXEL_MEAN",
    "MODEL.PIXEL_STD",
    "MODEL.RESNETS.STRIDE_IN_1X1",
)

_TIMM_TO_DETECTRON2 = (
    (r"^(conv1|bn1)\.", r"stem.\1."),
    (r"^layer(\d)", lambda match: f"res{int(match[1]) + 1}"),
    (r"bn(\d)\.", r"conv\1.norm."),
    (r"downsample\.0\.", "shortcut."),
    (r"downsample\.1\.", "shortcut.norm."),
)


def initialize_model(cfg: CfgNode, *, strict: bool) -> tuple[nn.Module, list[str]]:
    """Build the model and load MODEL.WEIGHTS, or else the pretrained encoder.

    Unless `strict`, heads that the weights lack keep their initial values.

    Returns:
        The model, and the names of the datasets that the weights say they were trained on.
    """
    source, training_sets = cfg.MODEL.WEIGHTS, []
    path = find_weights(source) if source and not source.endswith((".pkl", ".pth")) else None
    if path:
        header = read_header(path)
        keys = _BINDING_KEYS if cfg.MODEL.META_ARCHITECTURE in NETWORKS else _RCNN_BINDING_KEYS
        _check_keys(path, header.cfg(), cfg, keys)
        check_fit(path, header, cfg, partial(_build_shapes, cfg) if strict else None)
        training_sets = header.training_sets
    model = build_model(cfg)
    if not source:
        if cfg.MODEL.ENCODER.PRETRAINED and not isinstance(model, NetworkModel):
            _load_imagenet_resnet(model, cfg)
        return model, []

    holder, whole = weight_holder(model), not has_frozen_encoder(cfg)
    if path:
        state = read_state(path)
    else:
        state = _read_detectron2_file(source, holder, allow_pickle=cfg.MODEL.ALLOW_PICKLE)
        logger.warning(
            "%s carries no config. Make sure that %s are as it was trained: most of Detectron2's "
            "zoo has its defaults for them, which are not this project's",
            source,
            ", ".join(_RCNN_BINDING_KEYS),
        )
    may_lack = () if strict else _names_outside_backbone(model)
    if lacking := load_state(holder, state, source, whole=whole, may_lack=may_lack):
        layers = sorted({".".join(name.split(".")[:3]) for name in lacking})
        logger.info("%s has no fitting weights for: %s", source, ", ".join(layers))
    return model, training_sets


def backbone_parameters(model: nn.Module) -> list[nn.Parameter]:
    """The parameters of the feature extractor that ImageNet weights are for."""
    if isinstance(model, NetworkModel):
        return model.network.encoder.pretrained_parameters()
    backbone, heads = model.get_submodule("backbone"), model.get_submodule("roi_heads")
    parts = getattr(backbone, "bottom_up", backbone), getattr(heads, "res5", nn.Identity())
    return [parameter for part in parts for parameter in part.parameters()]


def _build_shapes(cfg: CfgNode) -> nn.Module:
    cfg = without_pretraining(cfg)
    cfg.MODEL.DEVICE = "meta"
    return build_model(cfg)


def _names_outside_backbone(model: nn.Module) -> tuple[str, ...]:
    holder, backbone = weight_holder(model), set(backbone_parameters(model))
    inside = {name for name, parameter in holder.named_parameters() if parameter in backbone}
    return tuple(name for name in holder.state_dict() if name not in inside)


def _check_keys(path: Path, trained: CfgNode, cfg: CfgNode, keys: tuple[str, ...]) -> None:
    for key in keys:
        then, now = (reduce(getattr, key.split("."), node) for node in (trained, cfg))
        if not np.array_equal(then, now):
            raise UserError(f"{path} was trained with {key} {then}, but the config has {now}")


def _load_imagenet_resnet(model: nn.Module, cfg: CfgNode) -> None:
    if cfg.MODEL.RESNETS.STRIDE_IN_1X1 or cfg.INPUT.FORMAT != "RGB":
        raise UserError(
            "the hub's ImageNet weights need MODEL.RESNETS.STRIDE_IN_1X1 False, INPUT.FORMAT RGB "
            "and the pixel statistics of configs/base/rcnn.yaml. Or set MODEL.WEIGHTS, or "
            "MODEL.ENCODER.PRETRAINED False"
        )
    path = pretrained_file(cfg.MODEL.ENCODER)
    resnet = {}
    for name, tensor in load_state_dict(str(path)).items():
        for pattern, replacement in _TIMM_TO_DETECTRON2:
            name = re.sub(pattern, replacement, name)
        resnet[name] = tensor
    load_state(model, _at_home(resnet), path, may_lack=_names_outside_backbone(model))


def _at_home(resnet: dict[str, Tensor]) -> dict[str, Tensor]:
    """A ResNet's tensors under each of the names that an R-CNN may have for them."""
    homes = ("backbone.", "backbone.bottom_up.", "roi_heads.")
    return {home + name: tensor for home in homes for name, tensor in resnet.items()}


def _read_detectron2_file(
    source: str, model: nn.Module, *, allow_pickle: bool
) -> dict[str, Tensor]:
    is_pickle = source.endswith(".pkl")
    if is_pickle and not allow_pickle:
        raise UserError(
            f"{source} is a pickle, which can run code. "
            "If you trust it, set MODEL.ALLOW_PICKLE True"
        )
    try:
        with PathManager.open(source, "rb") as file:
            is_pickle &= not zipfile.is_zipfile(file)  # torch.save writes a zip, whatever the name
            file.seek(0)
            if is_pickle:
                content = pickle.load(file, encoding="latin1")
            else:
                content = torch.load(file, map_location="cpu", weights_only=not allow_pickle)
    except (pickle.UnpicklingError, EOFError, RuntimeError) as error:
        if allow_pickle:
            raise UserError(f"{source}: it is empty or damaged ({error!s:.200})") from error
        raise UserError(
            f"{source}: it is empty, damaged, or holds more than tensors. For the last, if you "
            "trust it, set MODEL.ALLOW_PICKLE True"
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{source}: it holds a {type(content).__name__}, not named weights")
    is_caffe2 = is_pickle and "__author__" not in content
    arrays = content.get("model") or content.get("blobs") or content
    state = {
        name: torch.as_tensor(array)
        for name, array in arrays.items()
        if isinstance(array, Tensor | np.ndarray) and not name.endswith("_momentum")
    }
    if is_caffe2 or content.get("matching_heuristics"):
        state = align_and_update_state_dicts(model.state_dict(), state, c2_conversion=is_caffe2)
        # What found no place keeps its short name, and would pass unseen.
        return _at_home({n: t for n, t in state.items() if n.startswith("res")}) | state
    return state
