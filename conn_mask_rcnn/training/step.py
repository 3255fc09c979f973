"""One training step: augment, forward, backward, update."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from timm.layers import Attention
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from conn_mask_rcnn.config import kind_of
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.memory import keep_freed_memory
from conn_mask_rcnn.networks.precision import has_bfloat16
from conn_mask_rcnn.networks.replay import Replay
from conn_mask_rcnn.plugin.batches import Inputs, batch_to_inputs
from conn_mask_rcnn.training.augmentation import Augmentation
from conn_mask_rcnn.training.distillation import Distillation
from conn_mask_rcnn.training.samples import Canvases
from conn_mask_rcnn.training.solver import Stages


def prepare_model(cfg: CfgNode, model: nn.Module) -> None:
    """Set it up for its device. This comes before the optimizer, whose state follows its layout."""
    on_cpu = cfg.MODEL.DEVICE == "cpu"
    if on_cpu:
        keep_freed_memory()
        if uses_bfloat16(cfg):
            _unfuse_attention(model)
    # Detectron2's keypoint loss takes a view of its logits, which channels-last does not allow.
    if kind_of(cfg).is_network or (on_cpu and not cfg.MODEL.KEYPOINT_ON):
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    steady = model if cfg.SOLVER.FREEZE_NORM_STATS else _frozen_modules(cfg, model)
    for norm in (module for module in steady.modules() if isinstance(module, nn.BatchNorm2d)):
        norm.register_forward_pre_hook(_use_stored_statistics)


def uses_bfloat16(cfg: CfgNode) -> bool:
    is_wanted = cfg.SOLVER.BFLOAT16 or cfg.SOLVER.AMP.ENABLED
    return is_wanted and has_bfloat16(torch.device(cfg.MODEL.DEVICE))


class TrainingStep:
    """On one GPU, the project's own networks replay the whole step as a CUDA graph."""

    def __init__(self, cfg: CfgNode, model: nn.Module, optimizer: Optimizer) -> None:
        self._cfg = cfg
        self._optimizer = optimizer
        self._parameters = [
            parameter for parameter in model.parameters() if parameter.requires_grad
        ]
        self._frozen = [p for p in _frozen_modules(cfg, model).parameters() if p.requires_grad]
        self._device = device = torch.device(cfg.MODEL.DEVICE)
        self._takes_batches = kind_of(cfg).is_network
        self._bfloat16 = uses_bfloat16(cfg)
        self._stages = Stages(cfg.SOLVER, optimizer)
        self.augmentation = Augmentation.from_config(cfg)
        if cfg.SOLVER.DISTILL:
            model = Distillation(cfg, model.get_submodule("pipeline.network"))  # type: ignore[arg-type]
            prepare_model(cfg, model.teacher)
        self._forward: Callable[[Any], dict[str, Tensor]] = model
        is_static = device.type == "cuda" and self._takes_batches
        is_distributed = comm.get_world_size() > 1
        if is_distributed:
            self._forward = DistributedDataParallel(
                model,
                broadcast_buffers=False,
                find_unused_parameters=bool(self._frozen) or not kind_of(cfg).is_standalone,
            )
        if is_static and cfg.SOLVER.COMPILE:
            self._forward = torch.compile(self._forward, dynamic=False)
        # A graph would keep a rate that is a plain number as it was at the capture.
        has_tensor_rates = all(isinstance(group["lr"], Tensor) for group in optimizer.param_groups)
        self._run: Callable[..., dict[str, Tensor]] = self._train_on_canvases
        if is_static and has_tensor_rates and cfg.SOLVER.CUDA_GRAPH and not is_distributed:
            self._run = Replay(self._train_on_canvases, device, warmup_calls=3)

    def __call__(self, step: int, data: Canvases | Inputs) -> dict[str, Tensor]:
        """The losses, still on the device. They are valid until the next call."""
        seed = np.random.SeedSequence([self._cfg.SEED, step, comm.get_rank()]).generate_state(1)
        torch.manual_seed(int(seed[0]))
        with self._stages.at(step):
            return self._run(*data) if isinstance(data, Canvases) else self._train_on(data)

    def _train_on_canvases(self, *fields: Tensor) -> dict[str, Tensor]:
        batch = self.augmentation(Canvases(*fields))
        return self._train_on(
            batch if self._takes_batches else batch_to_inputs(batch, self._cfg.INPUT.FORMAT)
        )

    def _train_on(self, inputs: Any) -> dict[str, Tensor]:
        with (
            torch.autocast(self._device.type, torch.bfloat16, self._bfloat16, cache_enabled=False),
            _without_gradients(self._frozen),
        ):
            losses = self._forward(inputs)
        self._optimizer.zero_grad()
        torch.stack([loss.float() for loss in losses.values()]).sum().backward()
        if self._cfg.SOLVER.MAX_GRAD_NORM:
            nn.utils.clip_grad_norm_(self._parameters, self._cfg.SOLVER.MAX_GRAD_NORM)
        self._optimizer.step()
        return {name: loss.detach().float() for name, loss in losses.items()}


def _frozen_modules(cfg: CfgNode, model: nn.Module) -> nn.ModuleList:
    frozen = nn.ModuleList()
    for name in cfg.SOLVER.FROZEN:
        found = [part for path, part in model.named_modules() if f".{path}".endswith(f".{name}")]
        if not found:
            raise UserError(f"SOLVER.FROZEN names {name!r}, but the model has no such module")
        frozen.extend(found)
    return frozen


@contextmanager
def _without_gradients(parameters: list[nn.Parameter]) -> Iterator[None]:
    """Only within the block, since a weights file leaves out what needs no gradient."""
    for parameter in parameters:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad_(True)


def _unfuse_attention(model: nn.Module) -> None:
    """In bfloat16, plain products take under half the time of PyTorch's fused CPU kernel."""
    for module in model.modules():
        if isinstance(module, Attention):
            module.fused_attn = False  # type: ignore[misc]


def _use_stored_statistics(norm: nn.Module, inputs: object) -> None:
    """A hook, since each validation ends by putting the whole model back into training mode."""
    norm.eval()
