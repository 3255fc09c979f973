"""Salient instances as a division: near links say what is salient, and far links whose it is."""

import torch
from torch import Tensor
from torch.nn import functional as F

from conn_mask_rcnn.networks.grouping import grouping_losses, mask_loss, pick_groups
from conn_mask_rcnn.networks.grouping_net import LOWEST_LINK, MASK_WEIGHT, Features, GroupingNet
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.ranking import DROPPED_LOGIT, drop_low_scores
from conn_mask_rcnn.networks.regions import pick
from conn_mask_rcnn.networks.structures import UNOWNED, Batch, CellMasks, Logits
from conn_mask_rcnn.registries import INSTANCE_HEAD_REGISTRY

# The saliency map is every instance's outline, so it counts for more than a group does.
_SALIENCY_WEIGHT = 3.0
# A group that scores less takes no part in the division, unless it is the best.
_MIN_GROUP_SCORE = 0.2


@INSTANCE_HEAD_REGISTRY.register("dividing")
class DividingNet(GroupingNet):
    """Its groups know nothing of saliency, so that any cell can outline its object."""

    def forward(self, images: Tensor, min_score: Tensor | None = None) -> Logits:
        """`images` is (N, 3, H, W) RGB from 0 to 255. The division does not depend on `min_score`.

        The instances' logits are (N, K, H / 4, W / 4), and the highest owns a salient pixel.
        """
        features = self.forward_features(images)
        salient = F.avg_pool2d(features.saliency.sigmoid(), 4)
        cell_shares = F.adaptive_avg_pool2d(salient, features.grid).flatten(1)
        scores, seeds = pick_groups(features.groups, self.max_instances, cell_shares)
        scores, seeds = drop_low_scores(scores.new_full((), _MIN_GROUP_SCORE), scores, seeds)
        takes_part = scores >= scores[:, :1].clamp(max=_MIN_GROUP_SCORE)
        cells = self.cell_masks(features)
        logits = object_logits(cells, seeds).masked_fill(
            ~takes_part[..., None, None], DROPPED_LOGIT
        )
        scores, order = (scores * _confidence(logits, salient)).sort(descending=True)
        return Logits(
            features.saliency, pick(logits, order), scores, torch.zeros_like(order), cells
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = self.forward_features(batch.images)
        lesson = self.lesson(batch, features.grid)
        labels = batch.labels.unsqueeze(1)
        logits = object_logits(self.cell_masks(features), lesson.seeds).flatten(2)
        wanted = F.avg_pool2d(lesson.masks, 4).flatten(2)
        unowned, labelled = (
            F.avg_pool2d(pixels.float(), 4).flatten(2)
            for pixels in (labels == UNOWNED, labels != 0)
        )
        # Once against everything, for a click. Once against the other objects, for the division.
        whole = mask_loss(logits, wanted, (unowned == 0).float())
        is_divided = ((labelled > 0.5) & (unowned == 0)).float()
        among_objects = mask_loss(logits, wanted / labelled.clamp(min=0.5) * is_divided, is_divided)

        saliency_errors = self.links.loss(features.cube, batch.labels != 0)
        if batch.grouping_only is not None:
            saliency_errors = saliency_errors * ~batch.grouping_only
        scored = lesson.targets.known * (lesson.targets.coverage > 0)
        return {
            "loss_connectivity": _SALIENCY_WEIGHT * saliency_errors.mean(),
            **grouping_losses(features.groups, lesson.targets, lesson.trust, scored),
            "loss_mask": MASK_WEIGHT * ((whole + among_objects) / 2 * lesson.weights).sum(),
        }

    def cell_masks(self, features: Features) -> CellMasks:
        kernels = self.kernels(features.groups.features)
        bias, gain = kernels[..., :2, None].float().unbind(2)
        links = features.groups.rounds[-1].links.clamp(min=LOWEST_LINK)
        rows = links * (2 * gain.sigmoid()) + bias
        return CellMasks(rows.unflatten(2, features.grid), kernels[..., 2:], features.pixels)


def _confidence(logits: Tensor, salient: Tensor) -> Tensor:
    """(N, K) in [0, 1]: how decided each instance's share of the (N, 1, h, w) saliency is."""
    soft = (logits.softmax(1) * salient).flatten(2)
    hard = (soft > 0.5).float()
    return (soft * hard).sum(2) / torch.maximum(soft, hard).sum(2).clamp(min=1)


def object_logits(cells: CellMasks, seeds: Tensor) -> Tensor:
    """(N, K, H / 4, W / 4) logits of the objects of (N, K) cells."""
    size = cells.pixels.shape[-2:]
    detail = (pick(cells.kernels, seeds) @ cells.pixels.flatten(2)).unflatten(2, size)
    return detail.float() + resize(pick(cells.rows, seeds), size)
