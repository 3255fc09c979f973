"""The optimizer and its schedule, with the meaning that Detectron2 gives their keys."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from detectron2 import solver as stock
from detectron2.config import CfgNode
from detectron2.solver.build import maybe_add_gradient_clipping
from fvcore.common.param_scheduler import CosineParamScheduler
from timm.optim.muon import Muon, zeropower_via_newtonschulz
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.precision import has_bfloat16
from conn_mask_rcnn.plugin.initialization import backbone_parameters
from conn_mask_rcnn.plugin.unused_keys import SCHEDULE_RULES, SOLVER_RULES, refuse_unused_keys

# A layer with no more outputs is a predictor. Its gradient has a low rank, and Muon would spread
# the step over directions that are only noise, so AdamW trains it.
_MOST_PREDICTOR_OUTPUTS = 16


def build_optimizer(cfg: CfgNode, model: nn.Module) -> Optimizer:
    """SGD and AdamW are fused, and have tensors as rates on a GPU, for a CUDA graph to replay."""
    refuse_unused_keys(cfg, SOLVER_RULES)
    options, device = cfg.SOLVER, next(model.parameters()).device
    if options.OPTIMIZER not in ("SGD", "AdamW", "Muon"):
        raise UserError(f"SOLVER.OPTIMIZER is {options.OPTIMIZER!r}: use SGD, AdamW or Muon")
    if (clipping := options.CLIP_GRADIENTS.CLIP_TYPE) not in ("value", "norm"):
        raise UserError(
            f"SOLVER.CLIP_GRADIENTS.CLIP_TYPE is {clipping!r}: use value or norm, which clip each "
            "parameter, or SOLVER.MAX_GRAD_NORM for the whole model"
        )
    pretrained = set(backbone_parameters(model) if cfg.MODEL.ENCODER.PRETRAINED else ())
    by_setting: dict[tuple[float, float, bool, bool], list[nn.Parameter]] = {}
    for group in stock.get_default_optimizer_params(
        model,
        base_lr=options.BASE_LR,
        weight_decay=options.WEIGHT_DECAY,
        weight_decay_norm=options.WEIGHT_DECAY_NORM,
        bias_lr_factor=options.BIAS_LR_FACTOR,
        weight_decay_bias=options.WEIGHT_DECAY_BIAS,
    ):
        for parameter in group["params"]:
            rate = group["lr"] * (options.ENCODER_LR_FACTOR if parameter in pretrained else 1)
            is_predictor = parameter.dim() > 1 and len(parameter) <= _MOST_PREDICTOR_OUTPUTS
            setting = rate, group["weight_decay"], parameter in pretrained, is_predictor
            by_setting.setdefault(setting, []).append(parameter)
    replayable = device.type == "cuda" and options.OPTIMIZER != "Muon"
    groups = [
        {
            "params": parameters,
            "lr": torch.tensor(float(rate), device=device) if replayable else rate,
            "initial_lr": rate,
            "weight_decay": decay,
            "is_pretrained": is_pretrained,
            "use_fallback": is_predictor,
        }
        for (rate, decay, is_pretrained, is_predictor), parameters in by_setting.items()
    ]
    if options.OPTIMIZER == "AdamW":
        adam = maybe_add_gradient_clipping(cfg, torch.optim.AdamW)
        return adam(groups, fused=True, capturable=replayable)
    if options.OPTIMIZER == "Muon":
        muon = maybe_add_gradient_clipping(cfg, Muon if has_bfloat16(device) else _Float32Muon)
        return muon(groups, momentum=options.MOMENTUM, nesterov=True)
    sgd = maybe_add_gradient_clipping(cfg, torch.optim.SGD)
    return sgd(groups, momentum=options.MOMENTUM, nesterov=options.NESTEROV, fused=True)


class _Float32Muon(Muon):
    """timm's always works in bfloat16. Emulated, that takes longer than the rest of a step."""

    def step(self, closure: Any = None) -> Any:
        in_float32 = partial(zeropower_via_newtonschulz, dtype=torch.float32)
        with patch("timm.optim.muon.zeropower_via_newtonschulz", in_float32):
            return super().step(closure)


def build_lr_scheduler(cfg: CfgNode, optimizer: Optimizer) -> LRScheduler:
    refuse_unused_keys(cfg, SCHEDULE_RULES)
    options = cfg.SOLVER
    try:
        if not (options.FINAL_LR_FACTOR and options.LR_SCHEDULER_NAME == "WarmupCosineLR"):
            return stock.build_lr_scheduler(cfg, optimizer)
        warmup = min(options.WARMUP_ITERS / options.MAX_ITER, 1.0)
        cosine = CosineParamScheduler(1, options.FINAL_LR_FACTOR)
        curve = stock.WarmupParamScheduler(
            cosine, options.WARMUP_FACTOR, warmup, options.WARMUP_METHOD
        )
        return stock.LRMultiplier(optimizer, curve, options.MAX_ITER)
    except ValueError as error:
        raise UserError(f"SOLVER.LR_SCHEDULER_NAME, STEPS or WARMUP_METHOD: {error}") from error


def last_iteration(cfg: CfgNode) -> int:
    """How many iterations a run takes in all."""
    return min(cfg.SOLVER.STOP_ITER or cfg.SOLVER.MAX_ITER, cfg.SOLVER.MAX_ITER)


class Stages:
    """SOLVER.STAGES: first only the new layers train, then only the encoder, and then all."""

    def __init__(self, options: CfgNode, optimizer: Optimizer) -> None:
        if len(options.STAGES) != 2 or min(options.STAGES) < 0 or sum(options.STAGES) > 1:
            raise UserError(f"SOLVER.STAGES is {options.STAGES}: give two shares of MAX_ITER")
        groups = optimizer.param_groups
        pretrained = [group for group in groups if group.get("is_pretrained")]
        new = [group for group in groups if not group.get("is_pretrained")]
        self._resting: tuple[list[dict[str, Any]], ...] = (
            (pretrained, new, []) if pretrained else ([], [], [])
        )
        self._ends = [options.STAGES[0] * options.MAX_ITER, sum(options.STAGES) * options.MAX_ITER]

    @contextmanager
    def at(self, step: int) -> Iterator[None]:
        """Within the block, the layers that rest have a rate of zero."""
        groups = self._resting[bisect_right(self._ends, step)]
        rates = [deepcopy(group["lr"]) for group in groups]  # a tensor is changed in place
        for group in groups:
            _set_rate(group, 0.0)
        yield
        for group, rate in zip(groups, rates, strict=True):
            _set_rate(group, rate)


def _set_rate(group: dict[str, Any], rate: Any) -> None:
    if isinstance(group["lr"], Tensor):
        group["lr"].fill_(rate)  # a CUDA graph reads this very tensor
    else:
        group["lr"] = rate
