"""An anchor-free detector on one level: each cell scores itself and draws its object's box."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.networks.layers import conv_block
from conn_mask_rcnn.networks.regions import box_iou, cell_centers, pick

_SCORE_WEIGHT = 4.0
# Each instance also counts as this many cells, so that small ones are found.
_CELLS_PER_INSTANCE = 30


class Cells(NamedTuple):
    """The detector's answer for each of the L = h * w cells."""

    logits: Tensor  # (N, L)
    boxes: Tensor  # (N, L, 4)


class CellTargets(NamedTuple):
    owners: Tensor  # (N, L) index of the instance that covers most of the cell
    coverage: Tensor  # (N, L) the share of the cell that it covers
    weights: Tensor  # (N, L) the same, scaled so that small instances count too
    boxes: Tensor  # (N, L, 4) its box
    known: Tensor  # (N, L) 0 where the cell is salient but has no instance


class CellDetector(nn.Module):
    """Gives each cell a score, and the distances to its object's four sides."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.tower = nn.Sequential(conv_block(dim, dim // 2), conv_block(dim // 2, dim // 2))
        self.predictor = nn.Conv2d(dim // 2, 5, 3, padding=1)
        nn.init.normal_(self.predictor.weight, std=0.01)
        self.predictor.bias = nn.Parameter(torch.full((5,), -1.5))

    def forward(self, features: Tensor) -> Cells:
        """`features` is (N, dim, h, w)."""
        height, width = features.shape[-2:]
        outputs = self.predictor(self.tower(features)).float().flatten(2).transpose(1, 2)
        centers = cell_centers(height, width, features)
        before, after = outputs[..., 1:].sigmoid().chunk(2, dim=-1)
        return Cells(outputs[..., 0], torch.cat([centers - before, centers + after], dim=-1))


def pick_seeds(scores: Tensor, overlaps: Tensor, count: int) -> Tensor:
    """Soft non-maximum suppression: (N, L) scores and (N, L, L) IoUs to (N, count) cells."""
    survival, scores, seeds = 1 - overlaps, scores.unsqueeze(1), []
    for _ in range(count):
        seeds.append(scores.argmax(2, keepdim=True))
        scores = scores * survival.gather(1, seeds[-1].expand_as(scores))
    return torch.cat(seeds, dim=1).squeeze(2)


def cell_targets(masks: Tensor, boxes: Tensor, salient: Tensor, grid: torch.Size) -> CellTargets:
    """From (N, M, H, W) float masks, their (N, M, 4) boxes and (N, 1, H, W) float saliency."""
    shares = F.adaptive_avg_pool2d(masks, (grid[0], grid[1])).flatten(2)
    coverage, owners = shares.max(1)
    unowned = F.adaptive_avg_pool2d(salient, (grid[0], grid[1])).flatten(1) - shares.sum(1)
    weights = coverage / shares.sum(2).gather(1, owners).clamp(min=1)
    return CellTargets(owners, coverage, weights, pick(boxes, owners), (unowned < 0.5).float())


def detection_losses(cells: Cells, targets: CellTargets) -> dict[str, Tensor]:
    """A cell's score learns its coverage times its box's IoU (quality focal loss, Li et al.)."""
    quality = targets.coverage * box_iou(cells.boxes.detach(), targets.boxes)
    entropy = F.binary_cross_entropy_with_logits(cells.logits, quality, reduction="none")
    focal = entropy * (cells.logits.sigmoid() - quality).square() * targets.known
    focal = focal * (1 + _CELLS_PER_INSTANCE * targets.weights)
    box_error = 1 - box_iou(cells.boxes, targets.boxes, generalized=True)
    box_error = box_error + (cells.boxes - targets.boxes).abs().sum(-1)
    return {
        "loss_cell": _SCORE_WEIGHT * focal.sum() / targets.coverage.sum().clamp(min=len(focal)),
        "loss_box": (box_error * targets.weights).sum() / targets.weights.sum().clamp(min=1),
    }
