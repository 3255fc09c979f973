"""Building a model, and loading the weights that its config asks for."""

import logging
from dataclasses import dataclass, field
from functools import partial

import torch
from detectron2.config import CfgNode
from detectron2.modeling import META_ARCH_REGISTRY, build_model
from torch import Tensor, nn

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.weights import (
    check_fit,
    has_frozen_encoder,
    load_state,
    read_state,
    stored_state,
    without_pretraining,
)
from conn_mask_rcnn.checkpoints.zoo import IMAGENET_PREFIX, find_weights, is_foreign
from conn_mask_rcnn.config import kind_of
from conn_mask_rcnn.config.values import differences, is_under
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.encoder import Encoder
from conn_mask_rcnn.networks.structures import neighborhood_of
from conn_mask_rcnn.plugin.configuration import settle_config
from conn_mask_rcnn.plugin.foreign_weights import (
    at_home,
    read_detectron2_file,
    read_imagenet_resnet,
)
from conn_mask_rcnn.plugin.meta_archs import NETWORK_PREFIX
from conn_mask_rcnn.plugin.unused_keys import MODEL_RULES, refuse_unused_keys
from conn_mask_rcnn.registries import unregistered

logger = logging.getLogger(__name__)

# Keys that change what the weights mean, but not their shapes.
_NETWORK_BINDING_KEYS = ("MODEL.ENCODER.NAME", "MODEL.ENCODER.FEATURES")
_DETECTOR_BINDING_KEYS = (
    "INPUT.FORMAT",
    "MODEL.PIXEL_MEAN",
    "MODEL.PIXEL_STD",
    "MODEL.RESNETS.STRIDE_IN_1X1",
)


@dataclass(frozen=True)
class Loaded:
    # The datasets that the weights say they were trained on.
    training_sets: list[str] = field(default_factory=list)
    # The layers that the weights have nothing for.
    fresh_layers: list[str] = field(default_factory=list)


def initialize_model(cfg: CfgNode, *, strict: bool) -> nn.Module:
    """The model with MODEL.WEIGHTS. Unless `strict`, heads that they lack start afresh."""
    cfg = settle_config(cfg)
    check_weights(cfg, strict=strict)
    model = build_checked_model(cfg)
    load_weights(cfg, model, strict=strict)
    return model


def build_checked_model(cfg: CfgNode) -> nn.Module:
    """Detectron2's `build_model`, which first refuses the keys that the model would ignore."""
    if (name := cfg.MODEL.META_ARCHITECTURE) not in META_ARCH_REGISTRY:
        raise unregistered("MODEL.META_ARCHITECTURE", name, dict(META_ARCH_REGISTRY))
    refuse_unused_keys(cfg, MODEL_RULES)
    try:
        return build_model(cfg)
    except KeyError as error:
        if "registry" not in str(error):
            raise
        raise UserError(
            f"{error.args[0]} Import the module that has it (--import MODULE)"
        ) from error


def check_weights(cfg: CfgNode, *, strict: bool) -> None:
    """Refuse a weights file of ours that does not go with `cfg`, before anything is built."""
    source = cfg.MODEL.WEIGHTS
    if not source or source.startswith(IMAGENET_PREFIX) or is_foreign(source):
        return
    header = read_header(path := find_weights(source))
    has_network = kind_of(cfg).is_network or kind_of(header.cfg()).is_network
    binding: tuple[str, ...] = _NETWORK_BINDING_KEYS if has_network else _DETECTOR_BINDING_KEYS
    if strict and has_network:  # further training can teach one head's layers to serve another
        binding = (*binding, "MODEL.INSTANCES.HEAD")
    for key, (then, now) in differences(header.cfg(), cfg).items():
        if is_under(key, binding):
            raise UserError(f"{path} was trained with {key} {then}, but the config has {now}")
    # Further training can teach the channels other offsets.
    then, now = neighborhood_of(header.cfg()).offsets, neighborhood_of(cfg).offsets
    if strict and then != now:
        raise UserError(
            f"{path} was trained with the MODEL.CONNECTIVITY offsets {then!s:.200}, "
            f"but the config has {now!s:.200}"
        )
    check_fit(path, header, cfg, partial(_build_shapes, cfg) if strict else None)


def load_weights(cfg: CfgNode, model: nn.Module, *, strict: bool) -> Loaded:
    source, training_sets = cfg.MODEL.WEIGHTS, []
    if not source:
        return Loaded()
    if is_imagenet := source.startswith(IMAGENET_PREFIX):
        state = _read_imagenet(cfg)
    elif is_foreign(source):
        state = _read_foreign(cfg, model)
    else:
        header = read_header(path := find_weights(source))
        state, training_sets = read_state(path), header.training_sets
        if kind_of(header.cfg()).is_network and not kind_of(cfg).is_network:
            # A detail backbone is a ConnNet's encoder and decoder, and can start from them.
            state = {f"backbone.{name}": tensor for name, tensor in state.items()}
    may_lack = () if strict else _names_outside_backbone(model)
    lacking = load_state(model, state, source, whole=not has_frozen_encoder(cfg), may_lack=may_lack)
    layers = {".".join(name.split(".")[:-1][:3] or [name]) for name in lacking}
    return Loaded(training_sets, [] if is_imagenet else sorted(layers))


def backbone_parameters(model: nn.Module) -> list[nn.Parameter]:
    """The parameters of the feature extractor, which pretrained weights are for."""
    modules = dict(model.named_modules())
    if encoders := [module for module in modules.values() if isinstance(module, Encoder)]:
        return [parameter for encoder in encoders for parameter in encoder.pretrained_parameters()]
    trunk = "backbone.bottom_up" if "backbone.bottom_up" in modules else "backbone"
    parts = (modules[name] for name in (trunk, "roi_heads.res5") if name in modules)
    return [parameter for part in parts for parameter in part.parameters()]


def _build_shapes(cfg: CfgNode) -> nn.Module:
    cfg = without_pretraining(cfg)
    cfg.MODEL.DEVICE = "meta"
    return build_checked_model(cfg)


def _names_outside_backbone(model: nn.Module) -> tuple[str, ...]:
    backbone = set(backbone_parameters(model))
    return tuple(name for name, t in model.state_dict(keep_vars=True).items() if t not in backbone)


def _read_imagenet(cfg: CfgNode) -> dict[str, Tensor]:
    if cfg.MODEL.RESNETS.STRIDE_IN_1X1 or cfg.INPUT.FORMAT != "RGB":
        raise UserError(
            "the hub's ImageNet weights need MODEL.RESNETS.STRIDE_IN_1X1 False, INPUT.FORMAT RGB "
            "and the pixel statistics of configs/base/rcnn.yaml. Or set MODEL.WEIGHTS, or "
            "MODEL.ENCODER.PRETRAINED False"
        )
    return at_home(read_imagenet_resnet(cfg.MODEL.WEIGHTS))


def _read_foreign(cfg: CfgNode, model: nn.Module) -> dict[str, Tensor]:
    source = cfg.MODEL.WEIGHTS
    state = read_detectron2_file(source, model, allow_pickle=cfg.MODEL.ALLOW_PICKLE)
    if not kind_of(cfg).is_network:
        logger.warning(
            "%s carries no config. Make sure that %s are as it was trained: most of Detectron2's "
            "zoo has its defaults for them, which are not this project's",
            source,
            ", ".join(_DETECTOR_BINDING_KEYS),
        )
    state = {name.removeprefix(NETWORK_PREFIX): tensor for name, tensor in state.items()}
    if has_frozen_encoder(cfg):
        # Our files leave these out, so they have to be the pretrained ones.
        own = model.state_dict()
        for name in (own.keys() - stored_state(model, whole=False).keys()) & state.keys():
            if not torch.equal(state.pop(name).float(), own[name].cpu()):
                raise UserError(f"{source}: its {name} is not that of {cfg.MODEL.ENCODER.NAME}")
    return state
