"""Salient instances by connectivity at two ranges: far links group, and near links outline."""

from typing import NamedTuple

import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.config.kinds import max_instances
from conn_mask_rcnn.networks.decoders import DetailDecoder
from conn_mask_rcnn.networks.encoder import Encoder
from conn_mask_rcnn.networks.grouping import (
    GroupingHead,
    Groups,
    GroupTargets,
    group_targets,
    grouping_losses,
    mask_loss,
    pick_groups,
)
from conn_mask_rcnn.networks.layers import conv_block, resize
from conn_mask_rcnn.networks.ranking import drop_low_scores, mask_confidence
from conn_mask_rcnn.networks.regions import mask_boxes, pick
from conn_mask_rcnn.networks.structures import UNOWNED, Batch, Links, Logits
from conn_mask_rcnn.registries import INSTANCE_HEAD_REGISTRY

_TRAINED_MASKS = 8
_PIXEL_DIM = 32
# Logits are clamped, so that a very sure one cannot outvote the others at an outline.
LOWEST_LINK = -12.0
_SALIENCY_RANGE = (-8.0, 4.0)
MASK_WEIGHT = 2.0
# A cell teaches a mask only if its object covers this share of it.
_MIN_SEED_COVERAGE = 0.3
# Labels that merge touching objects still teach what is whole, so they count a little.
_MERGED_TRUST = 0.4


class Features(NamedTuple):
    cube: Tensor  # (N, C, H, W) logits
    saliency: Tensor  # (N, 1, H, W) logits
    pixels: Tensor  # (N, dim, H / 4, W / 4) embeddings
    groups: Groups
    grid: tuple[int, int]


class Lesson(NamedTuple):
    """What a batch teaches the groups, and the K cells of each image whose masks are trained."""

    targets: GroupTargets
    trust: Tensor  # (N, 1) how much each image's division counts
    seeds: Tensor  # (N, K) cells
    masks: Tensor  # (N, K, H, W) float: their objects
    weights: Tensor  # (N, K) that sum to 1


@INSTANCE_HEAD_REGISTRY.register("grouping")
class GroupingNet(nn.Module):
    """A mask is one cell's links, sharpened by pixel embeddings and the saliency."""

    def __init__(
        self,
        *,
        encoder: Encoder,
        links: Links,
        dim: int,
        head_dim: int,
        rounds: int,
        max_instances: int,
        max_labels: int,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = DetailDecoder(encoder, dim, len(links))
        self.grouping = GroupingHead(sum(encoder.channels), head_dim, rounds)
        self.embed_cells = nn.Linear(head_dim, _PIXEL_DIM)
        self.embed_detail = nn.Conv2d(dim // 4, _PIXEL_DIM, 1)
        self.embed_pixels = nn.Sequential(
            conv_block(_PIXEL_DIM, _PIXEL_DIM), nn.Conv2d(_PIXEL_DIM, _PIXEL_DIM, 3, padding=1)
        )
        self.kernels = nn.Linear(head_dim, _PIXEL_DIM + 2)
        nn.init.normal_(self.kernels.weight, std=0.005)
        self.links = links
        self.max_instances = max_instances
        self.max_labels = max_labels

    @classmethod
    def from_config(cls, cfg: CfgNode, *, pretrained: bool) -> "GroupingNet":
        return cls(
            encoder=Encoder.from_config(cfg, pretrained=pretrained),
            links=Links.from_config(cfg),
            dim=cfg.MODEL.CONNNET.DIM,
            head_dim=cfg.MODEL.INSTANCES.DIM,
            rounds=cfg.MODEL.INSTANCES.DEPTH,
            max_instances=max_instances(cfg),
            max_labels=cfg.MODEL.INSTANCES.REGIONS,
        )

    def forward(self, images: Tensor, min_score: Tensor | None = None) -> Logits:
        """`images` is (N, 3, H, W) RGB from 0 to 255. What scores below `min_score` may go."""
        features = self.forward_features(images)
        scores, seeds = pick_groups(features.groups, self.max_instances)
        if min_score is not None:
            scores, seeds = drop_low_scores(min_score, scores, seeds)
        masks = self._masks(features, seeds, features.saliency)
        scores, order = (scores * mask_confidence(masks, features.saliency)).sort(descending=True)
        return Logits(features.saliency, pick(masks, order), scores)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = self.forward_features(batch.images)
        lesson = self.lesson(batch, features.grid)
        wanted = F.avg_pool2d(lesson.masks, 2)
        known = (batch.labels[:, None, ::2, ::2] != UNOWNED).float()
        logits = self._masks(features, lesson.seeds, F.avg_pool2d(features.saliency, 2))
        errors = mask_loss(logits.flatten(2), wanted.flatten(2), known.flatten(2))
        return {
            "loss_connectivity": self.links.loss(features.cube, batch.labels).mean(),
            **grouping_losses(features.groups, lesson.targets, lesson.trust, lesson.targets.known),
            "loss_mask": MASK_WEIGHT * (errors * lesson.weights).sum(),
        }

    def lesson(self, batch: Batch, grid: tuple[int, int]) -> Lesson:
        # Cells learn from quarter-size masks. Ids come largest first, so the smallest miss out.
        labels = batch.labels.unsqueeze(1)
        ids = torch.arange(1, self.max_labels + 1, device=labels.device, dtype=torch.uint8)
        masks = labels[..., 1::4, 1::4] == ids.view(1, -1, 1, 1)
        shares = F.adaptive_avg_pool2d(masks.float(), grid).flatten(2)
        salient = F.adaptive_avg_pool2d((labels != 0).float(), grid).flatten(1)
        targets = group_targets(shares, mask_boxes(masks) / masks.shape[-1], salient)
        trust = torch.where(batch.merged, _MERGED_TRUST, 1.0).unsqueeze(1)

        # Sampling cells by their weights gives each instance the same chance of a mask.
        noise = torch.empty_like(targets.weights).exponential_()
        seeds = (targets.weights / noise).topk(min(_TRAINED_MASKS, noise.shape[1])).indices
        seed_ids = (targets.owners.gather(1, seeds) + 1).to(torch.uint8)
        seed_masks = (labels == seed_ids[..., None, None]).float()
        # A photo with more objects counts more, though it has no more masks.
        objects = (shares.amax(2) > 0).sum(1, keepdim=True)
        weights = (targets.coverage.gather(1, seeds) > _MIN_SEED_COVERAGE) * trust * objects.sqrt()
        return Lesson(targets, trust, seeds, seed_masks, weights / weights.sum().clamp(min=1))

    def forward_features(self, images: Tensor) -> Features:
        """All that does not depend on which instances are picked in (N, 3, H, W) images."""
        pixels = self.encoder.normalize(images)
        levels = self.decoder.stack(self.encoder(pixels))
        cube, fine = self.decoder.decode(self.decoder.reduce(levels).permute(0, 3, 1, 2), pixels)
        groups, grid = self.grouping(levels), (levels.shape[1], levels.shape[2])
        cells = self.embed_cells(groups.features).unflatten(1, grid).permute(0, 3, 1, 2)
        embeddings = self.embed_pixels(self.embed_detail(fine) + resize(cells, fine.shape[-2:]))
        return Features(cube, self.links.decode(cube.detach()), embeddings, groups, grid)

    def _masks(self, features: Features, seeds: Tensor, saliency: Tensor) -> Tensor:
        """(N, K, H, W) logits of (N, K) cells' objects, at the size of (N, 1, H, W) `saliency`."""
        groups, size = features.groups, features.pixels.shape[-2:]
        kernels = self.kernels(pick(groups.features, seeds))
        detail = (kernels[..., 2:] @ features.pixels.flatten(2)).unflatten(2, size).float()
        rows = pick(groups.rounds[-1].links, seeds).clamp(min=LOWEST_LINK)
        bias, gain = kernels[..., :2, None, None].float().unbind(2)
        own = detail + resize(rows.unflatten(2, features.grid), size) + bias
        outline = saliency.clamp(*_SALIENCY_RANGE) - 1
        return resize(own, saliency.shape[-2:]) + gain.sigmoid() * outline
