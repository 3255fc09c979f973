"""The optimizer, and learning rates that are a function of the step alone."""

import math
from bisect import bisect_right

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.plugin.initialization import backbone_parameters

_SCHEDULES = ("WarmupMultiStepLR", "WarmupCosineLR")


def learning_rate(solver: CfgNode, step: int) -> float:
    """The rate of the new layers at `step`, from the SOLVER node."""
    if solver.LR_SCHEDULER_NAME == "WarmupCosineLR":
        remaining = (1 + math.cos(math.pi * step / solver.MAX_ITER)) / 2
        factor = solver.FINAL_LR_FACTOR + (1 - solver.FINAL_LR_FACTOR) * remaining
    else:
        factor = solver.GAMMA ** bisect_right(sorted(solver.STEPS), step)
    # A short run is not spent warming up.
    warmup = min(solver.WARMUP_ITERS, solver.MAX_ITER // 4)
    if step < warmup:
        factor *= solver.WARMUP_FACTOR + (1 - solver.WARMUP_FACTOR) * step / warmup
    return solver.BASE_LR * factor


def last_iteration(cfg: CfgNode) -> int:
    """How many iterations a run takes in all."""
    return min(cfg.SOLVER.STOP_ITER or cfg.SOLVER.MAX_ITER, cfg.SOLVER.MAX_ITER)


def stage(solver: CfgNode, step: int) -> int:
    """1 while only the new layers train, 2 while only the encoder does, then 3."""
    first, second = solver.STAGES
    return 1 + bisect_right([first * solver.MAX_ITER, (first + second) * solver.MAX_ITER], step)


class Solver:
    """A fused optimizer whose rates are tensors, so that a CUDA graph can replay its step."""

    def __init__(self, cfg: CfgNode, model: nn.Module) -> None:
        self.options = options = cfg.SOLVER
        if options.LR_SCHEDULER_NAME not in _SCHEDULES:
            raise UserError(f"SOLVER.LR_SCHEDULER_NAME must be one of {', '.join(_SCHEDULES)}")
        if len(options.STAGES) != 2 or min(options.STAGES) < 0 or sum(options.STAGES) > 1:
            raise UserError(f"SOLVER.STAGES is {options.STAGES}: give two shares of MAX_ITER")
        self.parameters = [p for p in model.parameters() if p.requires_grad]
        device = self.parameters[0].device
        pretrained = set(backbone_parameters(model) if cfg.MODEL.ENCODER.PRETRAINED else ())
        groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
        for parameter in self.parameters:
            groups.setdefault((parameter in pretrained, parameter.dim() > 1), []).append(parameter)
        parameter_groups = [
            {
                "params": parameters,
                "lr": torch.zeros((), device=device),
                "weight_decay": options.WEIGHT_DECAY if is_weight else options.WEIGHT_DECAY_NORM,
                "is_pretrained": is_pretrained,
            }
            for (is_pretrained, is_weight), parameters in groups.items()
        ]
        self.is_staged = bool(pretrained)
        self.optimizer: torch.optim.Optimizer
        if options.OPTIMIZER == "AdamW":
            on_gpu = device.type == "cuda"
            self.optimizer = torch.optim.AdamW(parameter_groups, fused=True, capturable=on_gpu)
        elif options.OPTIMIZER == "SGD":
            self.optimizer = torch.optim.SGD(
                parameter_groups, momentum=options.MOMENTUM, nesterov=options.NESTEROV, fused=True
            )
        else:
            raise UserError(f"SOLVER.OPTIMIZER is {options.OPTIMIZER!r}: use SGD or AdamW")

    def set_rates(self, step: int) -> None:
        """A stage rests the other layers by giving them a rate of zero."""
        rate = learning_rate(self.options, step)
        current = stage(self.options, step) if self.is_staged else 3
        for group in self.optimizer.param_groups:
            if group["is_pretrained"]:
                group["lr"].fill_(rate * self.options.ENCODER_LR_FACTOR * (current != 1))
            else:
                group["lr"].fill_(rate * (current != 2))

    def update(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()
        clip = self.options.CLIP_GRADIENTS
        if clip.ENABLED and clip.CLIP_TYPE == "value":
            nn.utils.clip_grad_value_(self.parameters, clip.CLIP_VALUE)
        elif clip.ENABLED:
            nn.utils.clip_grad_norm_(self.parameters, clip.CLIP_VALUE, clip.NORM_TYPE)
        self.optimizer.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{index}/{key}": tensor
            for index, parameter in enumerate(self.parameters)
            for key, tensor in self.optimizer.state[parameter].items()
        }

    def load_state(self, state: dict[str, Tensor]) -> None:
        for name, tensor in state.items():
            index, key = name.split("/")
            parameter = self.parameters[int(index)]
            # Fused kernels walk memory in order, so a moment needs its parameter's layout.
            like = parameter if tensor.shape == parameter.shape else tensor
            restored = torch.empty_like(like, device=parameter.device).copy_(tensor)
            self.optimizer.state[parameter][key] = restored
