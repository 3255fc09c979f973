"""From photos to masks at their size: the one pre- and post-processing of every runtime."""

from typing import NamedTuple

import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn

from conn_mask_rcnn.connectivity.cubes import BACKGROUND_LOGIT
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.refinement import EdgeRefiner
from conn_mask_rcnn.networks.regions import mask_boxes
from conn_mask_rcnn.networks.structures import Logits


class Instances(NamedTuple):
    """K slots for each photo, best first. They do not overlap."""

    masks: Tensor  # (N, K, H, W) bool
    scores: Tensor  # (N, K)
    boxes: Tensor  # (N, K, 4) xyxy in pixels
    found: Tensor  # (N, K) bool: whether the slot holds an instance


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

    def instances(
        self,
        logits: Logits,
        small: Tensor,
        photos: Tensor,
        mask_threshold: Tensor | float,
        score_threshold: Tensor | float,
    ) -> Instances:
        """The instances that score well enough. Each pixel goes to the one that is surest of it."""
        assert logits.instances is not None and logits.scores is not None
        wanted = (logits.scores >= score_threshold)[:, :, None, None]
        claims = torch.where(wanted, logits.instances, BACKGROUND_LOGIT)
        anyone = self.refiner(claims.amax(1, keepdim=True), small, photos).sigmoid()
        owners = resize(claims, photos.shape[-2:]).argmax(1, keepdim=True)
        owners = torch.where(anyone > mask_threshold, owners, -1)
        masks = owners == torch.arange(claims.shape[1], device=claims.device).view(1, -1, 1, 1)
        boxes = mask_boxes(masks)
        return Instances(masks, logits.scores, boxes, wanted.flatten(1) & (boxes[..., 2] > 0))
