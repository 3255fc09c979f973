"""Ordering a photo's instances by score, and leaving out those that score too little."""

import torch
from torch import Tensor

from conn_mask_rcnn.networks.regions import pick

# The logit of an instance that is left out, everywhere.
DROPPED_LOGIT = -1e3


def rank_instances(masks: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Lower each score by the share of its mask that better instances have taken, then sort.

    Args:
        masks: (N, K, P) bool, on any P points of the photo.
        scores: (N, K).

    Returns:
        The new (N, K) scores, best first, and the (N, K) indices that they belong to.
    """
    count = scores.shape[1]
    scores, order = scores.topk(count, dim=1)
    pixels = pick(masks.float(), order)
    better = torch.ones(count, count, device=masks.device).tril(-1)
    free = (pixels * (better @ pixels == 0)).sum(2) / pixels.sum(2).clamp(min=1)
    scores, reorder = (scores * (0.05 + 0.95 * free)).topk(count, dim=1)
    return scores, order.gather(1, reorder)


def rank_mask_logits(logits: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """`rank_instances` for (N, K, H, W) logits."""
    return rank_instances((logits[..., 1::4, 1::4] > 0).flatten(2), scores)


def mask_confidence(masks: Tensor, saliency: Tensor) -> Tensor:
    """(N, K) in [0, 1], of (N, K, H, W) logits: how decided each is, and how salient.

    It is the geometric mean of the IoU between the soft and the hard mask, and of the mean of the
    (N, 1, H, W) saliency inside it.
    """
    soft, salient = (maps[..., 1::4, 1::4].sigmoid().flatten(2) for maps in (masks, saliency))
    hard = (soft > 0.5).float()
    decided = (soft * hard).sum(2) / torch.maximum(soft, hard).sum(2).clamp(min=1)
    return (decided * (salient * hard).sum(2) / hard.sum(2).clamp(min=1)).sqrt()


def drop_low_scores(min_score: Tensor, scores: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Cut (N, K) falling scores and their (N, K, ...) values to those that any photo needs.

    One is always left. On a GPU all are, since a CUDA graph cannot wait for the count.
    """
    if not scores.is_cpu:
        return scores, values
    count = (scores >= min_score).sum(1).amax(0).clamp(min=1)
    needed = (torch.arange(scores.shape[1]) < count).nonzero().squeeze(1)
    torch._check(needed.shape[0] > 0)  # an export cannot work that out
    return scores.index_select(1, needed), values.index_select(1, needed)
