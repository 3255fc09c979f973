"""A decoder, a loss, an augmentation and a hook, from outside the package.

connnet train --import examples/my_extension.py --config-file examples/my_extension.yaml
"""

from collections.abc import Callable

import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase
from torch import Tensor, nn

from conn_mask_rcnn.networks.decoders import Decoder
from conn_mask_rcnn.networks.encoder import Encoder
from conn_mask_rcnn.networks.layers import conv_block, resize
from conn_mask_rcnn.networks.structures import Batch
from conn_mask_rcnn.registries import (
    AUGMENTATION_REGISTRY,
    DECODER_REGISTRY,
    HOOK_REGISTRY,
    LOSS_REGISTRY,
)


def add_my_config(cfg: CfgNode) -> None:
    cfg.MODEL.CONNECTIVITY.FOCAL_GAMMA = 2.0


@DECODER_REGISTRY.register()
class SumDecoder(Decoder):
    """Scores the cube at each of the encoder's levels, and sums the scores."""

    def __init__(self, encoder: Encoder, dim: int, links: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            nn.Sequential(conv_block(width, dim), nn.Conv2d(dim, links, 1))
            for width in encoder.channels
        )

    def forward(self, features: list[Tensor], pixels: Tensor) -> Tensor:
        """Four (N, C, h, w) maps and (N, 3, H, W) pixels, to (N, links, H, W) logits."""
        levels = zip(self.heads, features, strict=True)
        return torch.stack([resize(head(x), pixels.shape[-2:]) for head, x in levels]).sum(0)


@LOSS_REGISTRY.register()
def focal(cfg: CfgNode) -> Callable[[Tensor, Tensor], Tensor]:
    def loss(logits: Tensor, cubes: Tensor) -> Tensor:
        """(N, links, H, W) logits and true links, to (N,)."""
        entropy = nn.functional.binary_cross_entropy_with_logits(logits, cubes, reduction="none")
        difficulty = (logits.sigmoid() - cubes).abs() ** cfg.MODEL.CONNECTIVITY.FOCAL_GAMMA
        return (difficulty * entropy).mean((1, 2, 3))

    return loss


@AUGMENTATION_REGISTRY.register()
def noise(cfg: CfgNode) -> Callable[[Batch], Batch]:
    return lambda batch: batch._replace(images=batch.images + 4 * torch.randn_like(batch.images))


@HOOK_REGISTRY.register()
class LogWeightNorm(HookBase):
    def __init__(self, cfg: CfgNode) -> None:
        pass

    def after_step(self) -> None:
        norm = nn.utils.get_total_norm(self.trainer.model.parameters())
        self.trainer.storage.put_scalar("weight_norm", norm.item())
