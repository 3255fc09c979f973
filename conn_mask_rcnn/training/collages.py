"""Pictures of many objects, which saliency datasets lack, made from a batch's own."""

import torch
from torch import Tensor
from torch.nn import functional as F

from conn_mask_rcnn.networks.regions import mask_boxes, pick
from conn_mask_rcnn.networks.structures import UNOWNED, Batch
from conn_mask_rcnn.training.draws import chance, uniform, unit_square
from conn_mask_rcnn.training.textures import random_textures

_MOST_IN_A_ROW = 5
_CELLS = _MOST_IN_A_ROW**2
_FILLED_SHARE = 0.9


def make_collages(batch: Batch) -> Batch:
    """For each image, a loose grid of the batch's largest instances on a generated ground.

    The labels are float (N, 1, S, S), here and in the result.
    """
    images, count, size = batch.images, len(batch.images), batch.images.shape[-1]
    is_donor = batch.labels == 1
    low, high = (mask_boxes(is_donor[:, 0]) / size).chunk(2, dim=-1)

    def for_each_cell(values: int) -> Tensor:
        return torch.rand(count, _CELLS, values, device=images.device)

    # Some collages repeat one object, so that only its place tells it apart.
    donors = torch.where(chance(0.4, images)[:, 0], for_each_cell(1)[:, :1], for_each_cell(1))
    donors = (donors[..., 0] * count).long().clamp(max=count - 1)
    sides = (high - low)[donors]
    window = torch.lerp(sides, sides.amax(-1, keepdim=True), uniform(0.5, 1, images)[:, 0])
    window = window * (1 + for_each_cell(1) * uniform(0, 0.8, images)[:, 0])
    center = ((low + high) / 2)[donors] + (for_each_cell(2) - 0.5) * (window - sides)
    is_filled = for_each_cell(1) < _FILLED_SHARE
    cells = torch.cat([center, window, donors.unsqueeze(2), is_filled], dim=-1)

    grid = torch.cat([uniform(2, _MOST_IN_A_ROW + 1, images) for _ in "xy"], dim=-1).floor()
    places = (unit_square(size, images) + 0.5) * grid.clamp(max=_MOST_IN_A_ROW)
    index = places[..., 1].long() * _MOST_IN_A_ROW + places[..., 0].long()
    center, window, donor, filled = (
        pick(cells, index.flatten(1)).view(count, size, size, -1).split([2, 2, 1, 1], dim=-1)
    )
    points = center + window * (places.frac() - 0.5)
    inside = filled[..., 0] * ((points > 0) & (points < 1)).all(-1)

    # One tall picture of all the donors, so that each pixel can come from any of them.
    strip = torch.cat([images, is_donor], dim=1).transpose(0, 1).flatten(1, 2).unsqueeze(0)
    points = torch.cat([points[..., :1], (points[..., 1:] + donor) / count], dim=-1)
    sampled = F.grid_sample(strip, 2 * points.view(1, -1, size, 2) - 1, align_corners=False)
    colors, alpha = sampled.view(4, count, size, size).transpose(0, 1).split(3, dim=1)
    alpha = alpha * inside.unsqueeze(1)

    ground = random_textures(images)
    ground = torch.lerp(ground.mean((2, 3), keepdim=True), ground, uniform(0, 1, images))
    ground = torch.where(chance(0.2, images), uniform(200, 255, images), ground)
    classes = F.pad(batch.classes[:, 1][donors], (1, UNOWNED - _CELLS))
    labels = (index.unsqueeze(1) + 1.0) * (alpha > 0.5)
    return Batch(torch.lerp(ground, colors, alpha), labels, classes, batch.merged)
