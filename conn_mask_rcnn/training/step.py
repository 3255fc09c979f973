"""One training step: augment, forward, backward, update."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from conn_mask_rcnn.networks.precision import has_bfloat16
from conn_mask_rcnn.networks.replay import Replay
from conn_mask_rcnn.plugin.batches import batch_to_inputs
from conn_mask_rcnn.plugin.meta_archs import NetworkModel
from conn_mask_rcnn.training.augmentation import Augmentation
from conn_mask_rcnn.training.cpu import keep_freed_memory, unfuse_attention
from conn_mask_rcnn.training.samples import Canvases
from conn_mask_rcnn.training.solver import Solver


class TrainingStep:
    """On one GPU, the project's own networks replay the whole step as a CUDA graph."""

    def __init__(self, cfg: CfgNode, model: nn.Module) -> None:
        device = torch.device(cfg.MODEL.DEVICE)
        on_gpu = device.type == "cuda"
        self._cfg = cfg
        self._is_static = isinstance(model, NetworkModel)
        self.mixed_precision = cfg.SOLVER.AMP.ENABLED and has_bfloat16(device)
        if not on_gpu:
            keep_freed_memory()
            if self.mixed_precision:
                unfuse_attention(model)
        if self._is_static or not on_gpu:
            model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if cfg.SOLVER.FREEZE_NORM_STATS:
            for norm in (m for m in model.modules() if isinstance(m, nn.BatchNorm2d)):
                norm.register_forward_pre_hook(_use_stored_statistics)
        self.solver = Solver(cfg, model)
        self.augmentation = Augmentation.from_config(cfg)
        self._forward: Callable[[Any], dict[str, Tensor]] = model
        self._run: Callable[..., dict[str, Tensor]] = self._train_on
        if comm.get_world_size() > 1:
            self._forward = DistributedDataParallel(
                model, broadcast_buffers=False, find_unused_parameters=not self._is_static
            )
        elif on_gpu and self._is_static:
            self._run = Replay(self._train_on, device, warmup_calls=3)
        if on_gpu and self._is_static and cfg.SOLVER.COMPILE:
            self._forward = torch.compile(self._forward, dynamic=False)

    def __call__(self, step: int, canvases: Canvases) -> dict[str, Tensor]:
        """The losses, still on the device. They are valid until the next call."""
        seed = np.random.SeedSequence([self._cfg.SEED, step, comm.get_rank()]).generate_state(1)
        torch.manual_seed(int(seed[0]))
        self.solver.set_rates(step)
        return self._run(*canvases)

    def _train_on(self, *fields: Tensor) -> dict[str, Tensor]:
        batch = self.augmentation(Canvases(*fields))
        inputs = batch if self._is_static else batch_to_inputs(batch, self._cfg.INPUT.FORMAT)
        with torch.autocast(
            batch.images.device.type, torch.bfloat16, self.mixed_precision, cache_enabled=False
        ):
            losses = self._forward(inputs)
        self.solver.update(torch.stack(list(losses.values())).sum())
        return {name: loss.detach() for name, loss in losses.items()}


def _use_stored_statistics(norm: nn.Module, inputs: object) -> None:
    """A hook, since each validation ends by putting the whole model back into training mode."""
    norm.eval()
