"""Training both matte networks at once, and writing them as the ONNX files that ship."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import trange

from conn_mask_rcnn.matting.network import build_matte_networks
from conn_mask_rcnn.matting.samples import SIDE, draw_sample
from conn_mask_rcnn.memory import keep_freed_memory
from conn_mask_rcnn.networks.layers import resize

BATCH_SIZE = 8
LEARNING_RATE = 0.003
_GRADIENT_WEIGHT = 0.5
# How much more a pixel counts when it is near a soft one.
_EDGE_WEIGHT = 2.0
_CHECKPOINT_PERIOD = 500


def train_matte_networks(
    pairs: Sequence[tuple[Path, Path]], steps: int, checkpoint: Path
) -> nn.ModuleDict:
    """Learn from photos and their binary masks. It goes on from `checkpoint` if that exists."""
    keep_freed_memory()
    torch.manual_seed(0)
    networks = build_matte_networks()
    networks.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(networks.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, steps, pct_start=0.03, anneal_strategy="linear"
    )
    parts = {"networks": networks, "optimizer": optimizer, "schedule": schedule}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, weights_only=True).items():
            parts[name].load_state_dict(state)  # type: ignore[attr-defined]
    for step in (progress := trange(schedule.last_epoch, steps, mininterval=30)):
        losses = _losses(networks, np.random.default_rng(step), pairs)
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(networks.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        progress.set_postfix({name: loss.item() for name, loss in losses.items()}, refresh=False)
        if (step + 1) % _CHECKPOINT_PERIOD == 0:
            states = {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]
            torch.save(states, checkpoint)
    return networks.eval()


def matte_loss(found: Tensor, alpha: Tensor, weight: Tensor) -> Tensor:
    """L1 on alpha and on its gradients, all (N, 1, H, W). Overshooting a true 0 or 1 is free."""
    is_beyond = ((alpha < 0.004) & (found < 0)) | ((alpha > 0.996) & (found > 1))
    error = (found - alpha).masked_fill(is_beyond, 0) * weight
    is_near_edge = F.avg_pool2d(((alpha - 0.5).abs() < 0.48).float(), 4) > 0
    emphasis = 1 + _EDGE_WEIGHT * F.interpolate(is_near_edge.float(), scale_factor=4)
    slopes = error.diff(dim=-1).abs().mean() + error.diff(dim=-2).abs().mean()
    return (error.abs() * emphasis).mean() + _GRADIENT_WEIGHT * slopes


def _losses(
    networks: nn.ModuleDict, rng: np.random.Generator, pairs: Sequence[tuple[Path, Path]]
) -> dict[str, Tensor]:
    samples = [draw_sample(rng, pairs) for _ in range(BATCH_SIZE)]
    images, prior, alpha, weight = (
        torch.from_numpy(np.stack(field, dtype=np.float32))
        .view(BATCH_SIZE, SIDE, SIDE, -1)
        .permute(0, 3, 1, 2)
        .contiguous()
        for field in zip(*samples, strict=True)
    )
    with torch.autocast("cpu", torch.bfloat16):
        coarse = networks["coarse"](images, prior)
    # The fine network starts from the coarse one's answer, as if that were of a smaller copy.
    smaller = [round(SIDE / rng.uniform(1, 2.8))] * 2
    enlarged = resize(resize(coarse.detach().clamp(0, 1), smaller, antialias=True), (SIDE, SIDE))
    with torch.autocast("cpu", torch.bfloat16):
        fine = networks["fine"](images, enlarged.clamp(0, 1))
    return {"coarse": matte_loss(coarse, alpha, weight), "fine": matte_loss(fine, alpha, weight)}
