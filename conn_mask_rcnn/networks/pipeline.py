"""From photos to masks at their size: the one pre- and post-processing of every runtime."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn

from conn_mask_rcnn.config import kind_of
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.ranking import DROPPED_LOGIT
from conn_mask_rcnn.networks.regions import mask_boxes
from conn_mask_rcnn.networks.structures import Logits


class Sizing(NamedTuple):
    """The size at which a network sees a photo."""

    canvas: int  # a square of this side, if above 0
    short_side: int  # else this short side, or the photo's own if 0,
    longest_side: int  # but no side longer than this

    @classmethod
    def from_config(cls, cfg: CfgNode) -> "Sizing":
        return cls(
            cfg.MODEL.CONNNET.CANVAS if kind_of(cfg).has_canvas else 0,
            cfg.INPUT.MIN_SIZE_TEST,
            cfg.INPUT.MAX_SIZE_TEST,
        )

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


class CoarseMaps(NamedTuple):
    """All that follows from the network's input alone, at that size."""

    outlines: Tensor  # (N, 1 or 2, h, w) logits: the saliency, and the union of the instances
    instances: Tensor | None = None  # (N, K, h, w) above 0 where one that scores enough lies
    scores: Tensor | None = None  # (N, K)
    classes: Tensor | None = None  # (N, K)
    # In float16, the fields of `CellMasks`.
    rows: Tensor | None = None
    kernels: Tensor | None = None
    pixels: Tensor | None = None


class Pipeline(nn.Module):
    """Shrink, predict and enlarge, apart, so that a runtime can batch and replay the middle one."""

    def __init__(
        self,
        network: nn.Module,
        sizing: Sizing,
        *,
        refine_edges: bool = True,
        divides: bool = False,
    ) -> None:
        """
        Args:
            network: takes (N, 3, h, w) RGB from 0 to 255 and a least score, and gives `Logits`.
            refine_edges: tells the caller that a large photo's outlines are to follow its matte.
            divides: the network's instances share out its saliency mask.
        """
        super().__init__()
        self.network = network
        self.sizing = sizing
        self.refine_edges = refine_edges
        self.divides = divides

    @classmethod
    def from_config(cls, cfg: CfgNode, network: nn.Module) -> "Pipeline":
        sizing, divides = Sizing.from_config(cfg), kind_of(cfg).divides_mask
        return cls(network, sizing, refine_edges=cfg.TEST.REFINE_EDGES, divides=divides)

    def shrink(self, photos: Tensor) -> Tensor:
        """(N, 3, H, W) float photos to the network's (N, 3, h, w) input."""
        return resize(photos, self.sizing(photos.shape[-2], photos.shape[-1]), antialias=True)

    def predict(self, small: Tensor, score_threshold: Tensor) -> CoarseMaps:
        """`small` is what `shrink` gives, and the threshold has no dimensions."""
        return self.keep(self.network(small, score_threshold), score_threshold)

    def keep(self, logits: Logits, score_threshold: Tensor) -> CoarseMaps:
        """The maps of the instances that score enough. Any others in `logits` change nothing."""
        saliency, instances, scores, classes, cells = logits
        if instances is None or scores is None:
            return CoarseMaps(saliency)
        weights = scores[:, :, None, None]
        is_left_out = weights < score_threshold
        kept = instances.masked_fill(is_left_out, DROPPED_LOGIT)
        if self.divides:
            # An instance that is left out takes its pixels with it.
            left_out = instances.masked_fill(~is_left_out, DROPPED_LOGIT)
            lead = kept.amax(1, keepdim=True) - left_out.amax(1, keepdim=True)
            outlines = torch.minimum(saliency, resize(lead, saliency.shape[-2:]))
        else:
            outlines = torch.cat([saliency, kept.amax(1, keepdim=True)], dim=1)
            # Weighted by score, or a poor duplicate would take pixels from the best instance.
            kept = torch.minimum(kept, kept * weights)
        return CoarseMaps(outlines, kept, scores, classes, *(part.half() for part in cells or ()))

    def enlarge(
        self, coarse: CoarseMaps, size: Sequence[int], mask_threshold: Tensor | float
    ) -> tuple[Tensor, ...]:
        """The maps at an (H, W) `size`. A pixel goes to the instance that is surest of it.

        Returns:
            The (N, H, W) saliency in [0, 1]. With instances, also the (N, H, W) uint8 owners, 0
            for none and k + 1 for instance k, the (N, K) scores and any further fields of `coarse`.
        """
        maps = resize(coarse.outlines, size).sigmoid().unbind(1)
        if coarse.instances is None or coarse.scores is None:
            return maps
        saliency, is_owned = maps[0], maps[-1] > mask_threshold
        owners = resize(coarse.instances, size).argmax(1).add(1).to(torch.uint8)
        further = coarse.classes, coarse.rows, coarse.kernels, coarse.pixels
        return saliency, owners * is_owned, coarse.scores, *(f for f in further if f is not None)


def split_owners(owners: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Of `count` instances in (H, W) owners, the N that have pixels.

    Returns:
        Their (N, H, W) bool masks, (N, 4) boxes and (N,) indices.
    """
    masks = owners.long() == torch.arange(1, count + 1, device=owners.device).view(-1, 1, 1)
    boxes = mask_boxes(masks)
    found = (boxes[:, 2] > 0).nonzero().squeeze(1)
    return masks.index_select(0, found), boxes.index_select(0, found), found
