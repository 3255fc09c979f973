"""Long-range connectivity: each cell of a coarse grid says which other cells are of its object.

There are L = h * w cells, so a cell's row of links is a coarse mask of its whole object.
"""

from typing import NamedTuple

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.connectivity import soft_iou_loss
from conn_mask_rcnn.networks.ranking import rank_instances
from conn_mask_rcnn.networks.regions import box_iou, cell_centers, pick

_HEAD_DIM = 32
_LINK_DIM = 96
_GROUP_STATISTICS = 9
_UNLINKED_LOGIT = -6.0
_INITIAL_TRUST = 2.0
_SMALLEST_SIDE = 0.05
_BOX_WEIGHT = 0.5
_LINK_WEIGHT = 2.0
_SCORE_WEIGHT = 16.0
# Of a mask's cross-entropy, beside its soft IoU.
_ENTROPY_WEIGHT = 2.0
# Each instance also counts as this many cells, so that small ones are found.
_CELLS_PER_INSTANCE = 20
# A cell that is covered this far may have a full score.
_FULL_COVERAGE = 2 / 3


class Grouping(NamedTuple):
    """One round's answer."""

    links: Tensor  # (N, L, L) logits: [i, j] is whether cell j is of cell i's object
    boxes: Tensor  # (N, L, 4) around each cell's object


class Groups(NamedTuple):
    rounds: list[Grouping]
    features: Tensor  # (N, L, dim) of each cell and its object
    score_logits: Tensor  # (N, L) how well each cell's last row of links fits a salient object


class GroupTargets(NamedTuple):
    owners: Tensor  # (N, L) index of the instance that covers most of the cell
    coverage: Tensor  # (N, L) the share of the cell that it covers
    links: Tensor  # (N, L, L) the share of every cell that it covers
    boxes: Tensor  # (N, L, 4) its box
    weights: Tensor  # (N, L) that sum to about 1 over each instance
    known: Tensor  # (N, L) 0 where the cell is salient but has no instance


class GroupingRound(nn.Module):
    """Links cells that look alike and draw the same box, then tells each about its group."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dim)
        self.queries = nn.Linear(dim, _LINK_DIM)
        self.keys = nn.Linear(dim, _LINK_DIM)
        self.keys.load_state_dict(self.queries.state_dict())  # so that it starts as a similarity
        # A box's four reaches, the cell's bias as a query and as a key, and its trust in boxes.
        self.geometry = nn.Linear(dim, 7)
        nn.init.normal_(self.geometry.weight, std=0.01)
        self.geometry.bias = nn.Parameter(torch.tensor([-1.5] * 4 + [0.0] * 3))
        self.sharpness = nn.Parameter(torch.tensor(2.3))
        self.embed_statistics = nn.Sequential(nn.Linear(_GROUP_STATISTICS, dim), nn.GELU())
        self.update = nn.Sequential(nn.Linear(3 * dim, 2 * dim), nn.GELU(), nn.Linear(2 * dim, dim))

    def forward(self, features: Tensor, centers: Tensor) -> tuple[Grouping, Tensor]:
        """(N, L, dim) features of cells at (L, 2) places, to their links and new features."""
        normed = self.norm(features)
        queries, keys = (F.normalize(f(normed), dim=-1) for f in (self.queries, self.keys))
        similarity = (self.sharpness.exp() * queries) @ keys.transpose(1, 2)
        geometry = self.geometry(normed).float()
        with torch.autocast("cuda" if features.is_cuda else "cpu", enabled=False):
            before, after = geometry[..., :4].sigmoid().chunk(2, dim=-1)
            boxes = torch.cat([centers - before, centers + after], dim=-1)
            links = similarity + _box_agreement(boxes, *geometry[..., 4:].split(1, dim=-1))
            shares, statistics = _describe_groups(links.detach().sigmoid(), boxes, centers)
        pooled, place = shares.to(normed.dtype) @ normed, statistics.to(normed.dtype)
        parts = [part.to(normed.dtype) for part in (normed, pooled, self.embed_statistics(place))]
        return Grouping(links, boxes), features + self.update(torch.cat(parts, dim=-1))


def _box_agreement(boxes: Tensor, query_bias: Tensor, key_bias: Tensor, trust: Tensor) -> Tensor:
    """(N, L, L) logits: both biases, less the squared distance of two cells' (N, L, 4) boxes.

    The distance is in units of the first box's sides, and weighed by its (N, L, 1) trust.
    """
    sides = (boxes[..., 2:] - boxes[..., :2]).detach().repeat(1, 1, 2)
    weights = F.softplus(trust + _INITIAL_TRUST) / (sides + _SMALLEST_SIDE).square()
    # As one product, since -w |a - b|^2 is 2w a.b - w |a|^2 - w |b|^2.
    offset = 2 * query_bias + _UNLINKED_LOGIT - (weights * boxes.square()).sum(-1, keepdim=True)
    ones = torch.ones_like(offset)
    left = torch.cat([2 * weights * boxes, -weights, offset, ones], dim=-1)
    right = torch.cat([boxes, boxes.square(), ones, 2 * key_bias], dim=-1)
    return left @ right.transpose(1, 2)


def _describe_groups(members: Tensor, boxes: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    """From (N, L, L) link probabilities, each row as shares, and (N, L, 9) facts of its group.

    The facts are its place, spread, certainty and size, each scaled to a range of about -2 to 2.
    """
    size = members.sum(2, keepdim=True) + 0.1
    shares = members / size
    mean, square = (shares @ torch.cat([centers, centers.square()], dim=-1)).chunk(2, dim=-1)
    spread = (square - mean.square()).clamp(min=1e-4).sqrt()
    certainty = (shares * members).sum(2, keepdim=True)
    reach = shares @ (boxes - 0.5).square().sum(-1, keepdim=True)
    place = 4 * mean - 2, 8 * (mean - centers), 8 * spread
    return shares, torch.cat([*place, 8 * certainty - 6, size.log() / 2 - 1, reach], dim=-1)


class GroupingHead(nn.Module):
    """Rounds of linking, after each of which a cell knows more of its object. Then its score."""

    def __init__(self, in_channels: int, dim: int, rounds: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(in_channels, dim)
        self.neighbors = nn.Conv2d(dim, dim, 5, padding=2, groups=dim)
        self.embed_place = nn.Sequential(nn.Linear(2, dim), nn.GELU(), nn.Linear(dim, dim))
        self.blocks = nn.Sequential(Block(dim, max(1, dim // _HEAD_DIM), 2.0, qkv_bias=True))
        self.rounds = nn.ModuleList(GroupingRound(dim) for _ in range(rounds))
        self.norm = nn.LayerNorm(dim)
        self.score = nn.Linear(dim, 1)
        nn.init.constant_(self.score.bias, -2.0)

    def forward(self, levels: Tensor) -> Groups:
        """`levels` is (N, h, w, in_channels)."""
        centers = cell_centers(levels.shape[1], levels.shape[2], levels)
        grid = self.reduce(levels).permute(0, 3, 1, 2)
        features = (grid + self.neighbors(grid)).permute(0, 2, 3, 1).flatten(1, 2)
        features = self.blocks(features + self.embed_place((8 * centers - 4).to(features.dtype)))
        rounds = []
        for grouping_round in self.rounds:
            grouping, features = grouping_round(features, centers)
            rounds.append(grouping)
        features = self.norm(features)
        return Groups(rounds, features, self.score(features).squeeze(2).float())


def pick_groups(groups: Groups, count: int, salient: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """One cell for each object: the (N, count) scores, best first, and the (N, count) cells.

    `salient` is (N, L), how much of each cell is. With it, only the salient cells are shared out.
    """
    members, scores = groups.rounds[-1].links.sigmoid(), groups.score_logits.sigmoid()
    if salient is not None:
        scores = scores * (salient / _FULL_COVERAGE).clamp(max=1)
    cells = scores.shape[1]
    scores = scores * (1 - 1e-6 * torch.arange(cells, device=scores.device))  # so that none tie
    # Non-maximum suppression without a loop: a cell yields to better ones that link to it, unless
    # those have yielded themselves.
    threats = members * (scores.unsqueeze(2) > scores.unsqueeze(1))
    standing = 1 - threats.amax(1)
    standing = 1 - (threats * standing.unsqueeze(2)).amax(1)
    seeds = (scores * standing).topk(min(count, cells)).indices
    masks = pick(members, seeds) > 0.5
    if salient is not None:
        masks = masks & (salient.unsqueeze(1) > _FULL_COVERAGE / 2)
    scores, order = rank_instances(masks, scores.gather(1, seeds))
    return scores, seeds.gather(1, order)


def group_targets(shares: Tensor, boxes: Tensor, salient: Tensor) -> GroupTargets:
    """
    Args:
        shares: (N, M, L), how much of each cell each instance covers.
        boxes: (N, M, 4) around the instances.
        salient: (N, L), how much of each cell is salient.
    """
    coverage, owners = shares.max(1)
    weights = coverage.square()
    weights = weights / shares.square().sum(2).gather(1, owners).clamp(min=1)
    known = (salient - shares.sum(1) < 0.5).float()
    return GroupTargets(owners, coverage, pick(shares, owners), pick(boxes, owners), weights, known)


def grouping_losses(
    groups: Groups, targets: GroupTargets, trust: Tensor, scored: Tensor
) -> dict[str, Tensor]:
    """
    Args:
        trust: (N, 1), how much each image's division into instances counts.
        scored: (N, L), 1 for the cells whose score is trained.
    """
    weights = targets.weights * trust
    weights = weights / weights.sum().clamp(min=1)
    link_errors, box_errors = [], []
    for links, boxes in groups.rounds:
        link_errors.append(mask_loss(links, targets.links, targets.known.unsqueeze(1)))
        box_error = 1 - box_iou(boxes, targets.boxes, generalized=True)
        box_errors.append(box_error + (boxes - targets.boxes).abs().sum(-1))

    # A cell's score learns the IoU of its links (quality focal loss, Li et al.).
    found = (2 * groups.rounds[-1].links.detach()).sigmoid() * targets.known.unsqueeze(1)
    fit = torch.minimum(found, targets.links).sum(2)
    fit = fit / torch.maximum(found, targets.links).sum(2).clamp(min=0.1)
    wanted = fit * (targets.coverage / _FULL_COVERAGE).clamp(max=1)
    entropy = F.binary_cross_entropy_with_logits(groups.score_logits, wanted, reduction="none")
    focal = entropy * (groups.score_logits.sigmoid() - wanted).abs() * scored
    focal = focal * (1 + _CELLS_PER_INSTANCE * targets.weights)
    return {
        "loss_links": _LINK_WEIGHT * (torch.stack(link_errors).mean(0) * weights).sum(),
        "loss_box": _BOX_WEIGHT * (torch.stack(box_errors).mean(0) * weights).sum(),
        "loss_score": _SCORE_WEIGHT * focal.mean(),
    }


def mask_loss(logits: Tensor, wanted: Tensor, known: Tensor) -> Tensor:
    """Cross-entropy and soft IoU of (N, K, P) masks, where the (N, 1, P) `known` is 1: (N, K)."""
    entropy = F.binary_cross_entropy_with_logits(logits, wanted, known, reduction="none")
    overlap = soft_iou_loss((logits.sigmoid() * known).flatten(0, 1), wanted.flatten(0, 1))
    return _ENTROPY_WEIGHT * entropy.mean(2) + overlap.view(logits.shape[:2])
