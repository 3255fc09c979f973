"""From photos to masks at their size: the one pre- and post-processing of every runtime."""

from typing import NamedTuple

import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn

from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.refinement import EdgeRefiner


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


class Sketch(NamedTuple):
    """All that follows from the network's input alone, at that size."""

    outlines: Tensor  # (N, 1 or 2, h, w) logits: the saliency, and the surest of the claims
    color_rules: Tensor  # for them, as `EdgeRefiner` takes them
    claims: Tensor | None = None  # (N, K, h, w) above 0 where an instance that scores enough lies
    scores: Tensor | None = None  # (N, K)
    classes: Tensor | None = None  # (N, K)


class Pipeline(nn.Module):
    """Shrink, sketch and enlarge, apart, so that a runtime can batch and replay the middle one."""

    def __init__(self, network: nn.Module, sizing: Sizing) -> None:
        """`network` takes (N, 3, h, w) RGB from 0 to 255 and a least score. It gives `Logits`."""
        super().__init__()
        self.network = network
        self.sizing = sizing
        self.refiner = EdgeRefiner()

    def shrink(self, photos: Tensor) -> Tensor:
        """(N, 3, H, W) float photos to the network's (N, 3, h, w) input."""
        return resize(photos, self.sizing(photos.shape[-2], photos.shape[-1]), antialias=True)

    def sketch(self, small: Tensor, score_threshold: Tensor) -> Sketch:
        """`small` is what `shrink` gives, and the threshold has no dimensions."""
        outlines, claims, scores, classes = self.network(small, score_threshold)
        if claims is not None:
            worth = scores[:, :, None, None]
            claims = claims.masked_fill(worth < score_threshold, -1e3)
            outlines = torch.cat([outlines, claims.amax(1, keepdim=True)], dim=1)
            # Weighted by score, or a poor duplicate would take pixels from the best instance.
            claims = torch.minimum(claims, claims * worth)
        return Sketch(outlines, self.refiner.color_rules(outlines, small), claims, scores, classes)

    def enlarge(
        self, sketch: Sketch, photos: Tensor, mask_threshold: Tensor | float
    ) -> tuple[Tensor, ...]:
        """The maps of (N, 3, H, W) photos. A pixel goes to the strongest claim on it.

        Returns:
            The (N, H, W) saliency in [0, 1]. With instances, also the (N, H, W) uint8 owners, 0
            for none and k + 1 for instance k, the (N, K) scores and any (N, K) classes.
        """
        maps = self.refiner.enlarge(sketch.outlines, sketch.color_rules, photos).sigmoid().unbind(1)
        if sketch.claims is None or sketch.scores is None:
            return maps
        saliency, is_owned = maps[0], maps[1] > mask_threshold
        owners = resize(sketch.claims, photos.shape[-2:]).argmax(1).add(1).to(torch.uint8)
        classes = () if sketch.classes is None else (sketch.classes,)
        return saliency, owners * is_owned, sketch.scores, *classes
