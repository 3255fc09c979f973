"""Salient instances with static shapes: a whole-image cube for outlines, ROI cubes for owners."""

from typing import NamedTuple

import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.config.kinds import max_instances
from conn_mask_rcnn.connectivity import connectivity_loss, soft_iou_loss
from conn_mask_rcnn.connectivity.cubes import BACKGROUND_LOGIT
from conn_mask_rcnn.networks.decoders import DetailDecoder
from conn_mask_rcnn.networks.encoder import Encoder
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.proposals import (
    CellDetector,
    Cells,
    cell_targets,
    detection_losses,
    pick_seeds,
)
from conn_mask_rcnn.networks.ranking import drop_low_scores, rank_mask_logits
from conn_mask_rcnn.networks.region_head import Ownership, OwnershipHead
from conn_mask_rcnn.networks.regions import box_iou, crop, mask_boxes, paste, pick
from conn_mask_rcnn.networks.structures import Batch, Links, Logits
from conn_mask_rcnn.registries import INSTANCE_HEAD_REGISTRY

# A region is its box grown by this share of its size on each side, so that it cuts nothing.
# Boxes fit unseen photos less well than those of training.
_TRAINING_MARGIN = 0.12
_INFERENCE_MARGIN = 0.22
# In training, the score that a cell gains for being covered by an object.
_COVERAGE_BONUS = 0.2
# A seed teaches the heads only if an object covers this share of it.
_MIN_SEED_COVERAGE = 0.3
_OWNERSHIP_WEIGHT = _MASK_WEIGHT = 2.0


class _WholeImage(NamedTuple):
    coarse: Tensor  # (N, dim, h, w) features
    fine: Tensor  # (N, dim / 4, H / 4, W / 4) features
    cube: Tensor  # (N, C, H, W) logits
    outline: Tensor  # (N, 1, H, W) logits of the saliency map
    cells: Cells
    overlaps: Tensor  # (N, L, L) IoU of each two cells' boxes


@INSTANCE_HEAD_REGISTRY.register("regions")
class RegionNet(nn.Module):
    """A detector proposes regions, and a head predicts which pixels of each its object owns."""

    def __init__(
        self,
        *,
        encoder: Encoder,
        links: Links,
        dim: int,
        head_dim: int,
        depth: int,
        regions: int,
        max_instances: int,
        min_score: float,
    ) -> None:
        """Where no instance scores `min_score`, the saliency map is empty too."""
        super().__init__()
        self.encoder = encoder
        self.decoder = DetailDecoder(encoder, dim, len(links))
        self.detector = CellDetector(dim)
        self.ownership = OwnershipHead(
            coarse_dim=dim, fine_dim=dim // 4, dim=head_dim, depth=depth, links=len(links)
        )
        # Added to the features of images whose labels merge touching objects, so that the heads
        # can learn outlines from those without learning to merge.
        self.merged_cue = nn.Parameter(torch.zeros(1, dim, 1, 1))
        self.links = links
        self.regions = regions
        self.max_instances = max_instances
        self.min_score = min_score

    @classmethod
    def from_config(cls, cfg: CfgNode, *, pretrained: bool) -> "RegionNet":
        return cls(
            encoder=Encoder.from_config(cfg, pretrained=pretrained),
            links=Links.from_config(cfg),
            dim=cfg.MODEL.CONNNET.DIM,
            head_dim=cfg.MODEL.INSTANCES.DIM,
            depth=cfg.MODEL.INSTANCES.DEPTH,
            regions=cfg.MODEL.INSTANCES.REGIONS,
            max_instances=max_instances(cfg),
            min_score=cfg.MODEL.INSTANCES.SCORE_THRESHOLD,
        )

    def forward(self, images: Tensor, min_score: Tensor | None = None) -> Logits:
        """`images` is (N, 3, H, W) RGB from 0 to 255. What scores below `min_score` may go."""
        whole = self.forward_features(images)
        cell_scores = whole.cells.logits.sigmoid()
        seeds = pick_seeds(cell_scores, whole.overlaps, self.regions)
        regions, ownership = self._forward_regions(whole, seeds)
        masks = self._fuse(ownership, regions, whole.outline)
        quality = ownership.quality.sigmoid().view_as(seeds)
        scores, order = rank_mask_logits(masks, (cell_scores.gather(1, seeds) * quality).sqrt())
        scores, order = scores[:, : self.max_instances], order[:, : self.max_instances]
        is_empty = (scores[:, 0] < self.min_score).view(-1, 1, 1, 1)
        if min_score is not None:
            scores, order = drop_low_scores(min_score, scores, order)
        return Logits(
            whole.outline.masked_fill(is_empty, BACKGROUND_LOGIT), pick(masks, order), scores
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        whole = self.forward_features(batch.images, batch.merged)
        # Masks are compared at half size. Ids come largest first, so the smallest miss out.
        ids = torch.arange(1, self.regions + 1, device=batch.labels.device, dtype=torch.uint8)
        full_masks = batch.labels.unsqueeze(1) == ids.view(1, -1, 1, 1)
        masks = F.avg_pool2d(full_masks.float(), 2)
        salient = F.avg_pool2d((batch.labels != 0).unsqueeze(1).float(), 2)
        boxes = mask_boxes(full_masks) / batch.labels.shape[-1]
        targets = cell_targets(masks, boxes, salient, whole.coarse.shape[-2:])

        # Noise varies the seeds, and coverage gives objects that the detector misses a region.
        scores = whole.cells.logits.detach().sigmoid() + _COVERAGE_BONUS * targets.coverage
        scores = scores * (1 + torch.rand_like(scores))
        seeds = pick_seeds(scores, whole.overlaps, self.regions)
        regions, ownership = self._forward_regions(whole, seeds)
        fused = self._fuse(ownership, regions, F.avg_pool2d(whole.outline, 2))
        wanted = pick(masks, targets.owners.gather(1, seeds))
        weights = (targets.coverage.gather(1, seeds) > _MIN_SEED_COVERAGE).float().flatten()
        weights = weights / weights.sum().clamp(min=1)

        wanted_crops = crop(
            wanted.flatten(0, 1)[:, None], regions.view(-1, 1, 4), OwnershipHead.SIZE
        )
        link_loss = connectivity_loss(
            ownership.cubes, wanted_crops[:, 0] > 0.5, self.links.neighborhood
        )
        mask_loss = soft_iou_loss(fused.sigmoid().flatten(0, 1), wanted.flatten(0, 1))
        quality = _best_iou(fused > 0, masks).flatten()
        return {
            "loss_connectivity": self.links.loss(whole.cube, batch.labels).mean(),
            **detection_losses(whole.cells, targets),
            "loss_ownership": _OWNERSHIP_WEIGHT * (link_loss * weights).sum(),
            "loss_mask": _MASK_WEIGHT * (mask_loss * weights).sum(),
            "loss_quality": F.binary_cross_entropy_with_logits(ownership.quality, quality),
        }

    def forward_features(self, images: Tensor, merged: Tensor | None = None) -> _WholeImage:
        pixels = self.encoder.normalize(images)
        coarse = self.decoder.merge(self.encoder(pixels))
        if merged is not None:
            coarse = coarse + (self.merged_cue * merged.view(-1, 1, 1, 1)).to(coarse.dtype)
        cube, fine = self.decoder.decode(coarse, pixels)
        cells = self.detector(coarse)
        overlaps = box_iou(cells.boxes.detach().unsqueeze(2), cells.boxes.detach().unsqueeze(1))
        return _WholeImage(coarse, fine, cube, self.links.decode(cube.detach()), cells, overlaps)

    def _forward_regions(self, whole: _WholeImage, seeds: Tensor) -> tuple[Tensor, Ownership]:
        """The (N, K, 4) regions of (N, K) seed cells, and the ownership head's answer there."""
        low, high = pick(whole.cells.boxes.detach(), seeds).chunk(2, dim=-1)
        margin = (_TRAINING_MARGIN if self.training else _INFERENCE_MARGIN) * (high - low) + 0.01
        regions = torch.cat([low - margin, high + margin], dim=-1).clamp(0, 1)
        saliency = resize(whole.outline, whole.fine.shape[-2:]).sigmoid().to(whole.fine.dtype)
        ownership = self.ownership(
            whole.coarse,
            torch.cat([whole.fine, saliency], dim=1),
            regions,
            pick(whole.coarse.flatten(2).transpose(1, 2), seeds),
            pick(whole.overlaps, seeds).unflatten(2, whole.coarse.shape[-2:]),
        )
        return regions, ownership

    def _fuse(self, ownership: Ownership, regions: Tensor, outline: Tensor) -> Tensor:
        """(N, K, H, W) mask logits: each region's own, sharpened by the (N, 1, H, W) outline."""
        own = self.links.decode(ownership.cubes) - BACKGROUND_LOGIT  # so that outside is zero
        crops = torch.cat([own, ownership.gates], dim=1).unflatten(0, regions.shape[:2])
        size = outline.shape[-2], outline.shape[-1]
        own, gates = paste(crops.permute(2, 0, 1, 3, 4), regions, size)
        return (own + BACKGROUND_LOGIT).addcmul(gates, outline.clamp(-6, 6))


def _best_iou(predicted: Tensor, truths: Tensor) -> Tensor:
    """Each of (N, K, H, W) bool masks' IoU with its best match in (N, M, H, W), as (N, K)."""
    predicted, truths = predicted.flatten(2).float(), truths.flatten(2)
    overlap = (predicted @ truths.transpose(1, 2)).float()
    union = predicted.sum(2).unsqueeze(2) + truths.sum(2).unsqueeze(1) - overlap
    return (overlap / union.clamp(min=1)).amax(2).clamp(max=1)
