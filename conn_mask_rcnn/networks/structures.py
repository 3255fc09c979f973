"""What the networks take and give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fvcore.common.config import CfgNode
from torch import Tensor

from conn_mask_rcnn.connectivity import (
    Neighborhood,
    connectivity_loss,
    cube_to_logits,
    mask_to_cube,
)
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.registries import LOSS_REGISTRY

# The label of a salient pixel that belongs to no instance: a crowd, or a speck of a binary mask.
UNOWNED = 255


class Batch(NamedTuple):
    """Training images of one size."""

    images: Tensor  # (N, 3, H, W) float RGB from 0 to 255
    labels: Tensor  # (N, H, W) uint8: 0 is background, then instance ids from 1, and UNOWNED
    classes: Tensor  # (N, 256) int64: the class of each id
    merged: Tensor  # (N,) bool: the ids are connected components, so touching objects share one
    # (N,) bool: the labels tell objects apart, but do not say which are salient. None: they do.
    grouping_only: Tensor | None = None


class CellMasks(NamedTuple):
    """The mask logits of cell i's object are kernels[i] @ pixels, plus rows[i] resized to match."""

    rows: Tensor  # (N, L, h, w), where L = h * w
    kernels: Tensor  # (N, L, dim)
    pixels: Tensor  # (N, dim, H / 4, W / 4)


class Logits(NamedTuple):
    """A network's answer at its own resolution."""

    saliency: Tensor  # (N, 1, h, w)
    instances: Tensor | None = None  # (N, K, h, w), best first
    scores: Tensor | None = None  # (N, K) in [0, 1]
    classes: Tensor | None = None  # (N, K) int64, or None where there is one class
    cells: CellMasks | None = None  # for a model that can outline the object at any point


def neighborhood_of(cfg: CfgNode) -> Neighborhood:
    options = cfg.MODEL.CONNECTIVITY
    if options.OFFSETS:
        return Neighborhood.from_offsets(options.OFFSETS)
    return Neighborhood.named(options.NEIGHBORHOOD)


@dataclass(frozen=True)
class Links:
    """MODEL.CONNECTIVITY: how a head's cubes are trained and read."""

    neighborhood: Neighborhood
    min_links: int = 1
    iou_weight: float = 0.0
    edge_weight: float = 0.0
    # Each takes (N, C, H, W) logits and the true cubes as floats, and gives (N,) losses.
    extra_losses: Sequence[tuple[Callable[[Tensor, Tensor], Tensor], float]] = ()

    @classmethod
    def from_config(cls, cfg: CfgNode) -> "Links":
        options = cfg.MODEL.CONNECTIVITY
        neighborhood = neighborhood_of(cfg)
        if not 1 <= options.MIN_LINKS <= len(neighborhood):  # now, and not after the training
            raise UserError(
                f"MODEL.CONNECTIVITY.MIN_LINKS is {options.MIN_LINKS}: "
                f"{neighborhood.name} has {len(neighborhood)} links"
            )
        if not all(isinstance(p, list | tuple) and len(p) == 2 for p in options.EXTRA_LOSSES):
            raise UserError("MODEL.CONNECTIVITY.EXTRA_LOSSES takes pairs, as in [[my_loss, 1.0]]")
        extra = [(LOSS_REGISTRY.get(name)(cfg), weight) for name, weight in options.EXTRA_LOSSES]
        return cls(neighborhood, options.MIN_LINKS, options.IOU_WEIGHT, options.EDGE_WEIGHT, extra)

    def __len__(self) -> int:
        return len(self.neighborhood)

    def loss(self, cubes: Tensor, masks: Tensor) -> Tensor:
        """(N, C, H, W) logits and (N, H, W) masks to (N,) losses."""
        losses = connectivity_loss(
            cubes,
            masks,
            self.neighborhood,
            iou_weight=self.iou_weight,
            edge_weight=self.edge_weight,
        )
        for loss, weight in self.extra_losses:
            losses = losses + weight * loss(
                cubes.float(), mask_to_cube(masks, self.neighborhood).float()
            )
        return losses

    def decode(self, cubes: Tensor) -> Tensor:
        """(N, C, H, W) logits to (N, 1, H, W) float32 logits."""
        return cube_to_logits(cubes, self.neighborhood, self.min_links).unsqueeze(1).float()
