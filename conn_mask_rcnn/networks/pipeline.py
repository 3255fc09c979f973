"""From photos to masks at their size: the one pre- and post-processing of every runtime."""

from typing import NamedTuple

import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn

from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.refinement import EdgeRefiner
from conn_mask_rcnn.networks.structures import Logits


class Sizing(NamedTuple):
    """The size at which a network sees a photo."""

    canvas: int  # a square of this side, if above 0
    short_side: int  # else this short side, or the photo's own if 0,
    longest_side: int  # but no side longer than this

    @classmethod
    def from_config(cls, cfg: CfgNode) -> "Sizing":
        return cls(cfg.MODEL.CONNNET.CANVAS, cfg.INPUT.MIN_SIZE_TEST, cfg.INPUT.MAX_SIZE_TEST)

    def __call__(self, height: int, width: int) -> tuple[int, int]:
        """In integers and `sym_` functions, so that an export keeps it for photos of any size."""
        if self.canvas:
            return self.canvas, self.canvas
        if self.short_side:
            height, width = _scale(height, width, self.short_side, torch.sym_min(height, width))
        longest = torch.sym_max(torch.sym_max(height, width), self.longest_side)
        return _scale(height, width, self.longest_side, longest)


def _scale(height: int, width: int, times: int, over: int) -> tuple[int, int]:
    return (height * times + over - 1) // over, (width * times + over - 1) // over


class Pipeline(nn.Module):
    """The steps around `network`, apart, so that a runtime can batch and replay the middle one."""

    def __init__(self, network: nn.Module, sizing: Sizing) -> None:
        """`network` takes (N, 3, h, w) RGB from 0 to 255 and returns `Logits`."""
        super().__init__()
        self.network = network
        self.sizing = sizing
        self.refiner = EdgeRefiner()

    def shrink(self, photos: Tensor) -> Tensor:
        """(N, 3, H, W) float photos to the network's (N, 3, h, w) input."""
        return resize(photos, self.sizing(photos.shape[-2], photos.shape[-1]), antialias=True)

    def saliency(self, logits: Logits, small: Tensor, photos: Tensor) -> Tensor:
        """(N, H, W) in [0, 1]. `small` is the network's input."""
        return self.refiner(logits.saliency, small, photos).squeeze(1).sigmoid()

    def owners(
        self,
        logits: Logits,
        small: Tensor,
        photos: Tensor,
        mask_threshold: Tensor | float,
        score_threshold: Tensor | float,
    ) -> Tensor:
        """Give each pixel to the instance that is surest of it, among those that score enough.

        Returns:
            (N, H, W) uint8: 0 for none, and k + 1 for instance k of `logits`.
        """
        assert logits.instances is not None and logits.scores is not None
        unwanted = (logits.scores < score_threshold)[:, :, None, None]
        claims = logits.instances.masked_fill(unwanted, -1e3)
        surest = claims.amax(1, keepdim=True)
        is_owned = self.refiner(surest, small, photos).squeeze(1).sigmoid() > mask_threshold
        return (resize(claims, photos.shape[-2:]).argmax(1) + 1).to(torch.uint8) * is_owned
