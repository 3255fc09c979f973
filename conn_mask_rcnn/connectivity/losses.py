"""Losses on connectivity cubes."""

from torch import Tensor
from torch.nn import functional as F

from conn_mask_rcnn.connectivity.cubes import mask_to_cube
from conn_mask_rcnn.connectivity.neighborhoods import N8, Neighborhood


def connectivity_loss(
    logits: Tensor,
    masks: Tensor,
    neighborhood: Neighborhood = N8,
    *,
    iou_weight: float = 0.0,
    edge_weight: float = 0.0,
) -> Tensor:
    """The loss of each cube. With the default weights it is the paper's cross-entropy (eq. 4).

    Args:
        logits: (N, C, H, W).
        masks: (N, H, W), as `mask_to_cube` takes them.
        neighborhood: what the C channels mean.
        iou_weight: the weight of a soft IoU loss that is added.
        edge_weight: how much more the pixels near an outline count.

    Returns:
        (N,).
    """
    logits = logits.float().contiguous()  # as the true cube is: mixed layouts are slow
    cube = mask_to_cube(masks, neighborhood).float()
    per_pixel = F.binary_cross_entropy_with_logits(logits, cube, reduction="none").mean(1)
    if edge_weight:
        weights = 1 + edge_weight * _edge_nearness(masks)
        per_pixel = per_pixel * weights / weights.mean((1, 2), keepdim=True)
    loss = per_pixel.mean((1, 2))
    if iou_weight:
        loss = loss + iou_weight * soft_iou_loss(logits.sigmoid(), cube)
    return loss


def soft_iou_loss(probabilities: Tensor, targets: Tensor) -> Tensor:
    """One minus the soft IoU: two (N, ...) tensors in [0, 1] to (N,)."""
    intersection = (probabilities * targets).flatten(1).mean(1)
    union = (probabilities + targets).flatten(1).mean(1) - intersection
    smoothing = 1e-3  # a share of the image; it lets an empty prediction match an empty target
    return 1 - (intersection + smoothing) / (union + smoothing)


def _edge_nearness(masks: Tensor) -> Tensor:
    """(N, H, W) in [0, 1]: how far a pixel differs from its surroundings (Wei et al., F3Net)."""
    salient = (masks != 0).float().unsqueeze(1)
    coarse = F.avg_pool2d(salient, 4, ceil_mode=True)
    coarse = F.avg_pool2d(coarse, 7, stride=1, padding=3, count_include_pad=False)
    surroundings = F.interpolate(coarse, size=salient.shape[-2:], mode="bilinear")
    return (surroundings - salient).abs().squeeze(1)
