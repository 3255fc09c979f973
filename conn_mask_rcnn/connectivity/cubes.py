"""From masks to connectivity cubes and back. A cube is (..., C, H, W), one channel per link."""

import torch
from torch import Tensor
from torch.nn import functional as F

from conn_mask_rcnn.connectivity.neighborhoods import N8, Neighborhood
from conn_mask_rcnn.errors import UserError

# Finite, so that a map of logits can be interpolated. Its sigmoid is 0 for any practical purpose.
BACKGROUND_LOGIT = -20.0


def mask_to_cube(mask: Tensor, neighborhood: Neighborhood = N8) -> Tensor:
    """Link the neighbours that are both salient. Outside the image is background.

    Args:
        mask: (..., H, W) bool. Integer instance ids work too: different ids are not linked.
        neighborhood: the C neighbours of each pixel.

    Returns:
        (..., C, H, W) bool.
    """
    padded = _pad(mask, neighborhood, 0)
    neighbors = [_shift(padded, neighborhood, offset) for offset in neighborhood.offsets]
    own = mask.unsqueeze(-3)
    return (torch.stack(neighbors, dim=-3) == own) & (own != 0)


def agreement(cube: Tensor, neighborhood: Neighborhood = N8, *, outside: float = 0.0) -> Tensor:
    """Give each link the lower of the values that its two ends predict: (..., C, H, W) both."""
    if cube.shape[-3] != len(neighborhood):
        raise ValueError(f"{neighborhood.name} has no cube of shape {tuple(cube.shape)}")
    cube = cube.contiguous()
    opposites = _pad(cube, neighborhood, outside).unbind(-3)[::-1]
    far_ends = [
        _shift(channel, neighborhood, offset)
        for channel, offset in zip(opposites, neighborhood.offsets, strict=True)
    ]
    return torch.minimum(cube, torch.stack(far_ends, dim=-3))


def cube_to_map(
    cube: Tensor, neighborhood: Neighborhood = N8, min_links: int = 1, *, outside: float = 0.0
) -> Tensor:
    """Each pixel's `min_links`-th strongest agreed link.

    The map exceeds t exactly where the paper counts at least `min_links` links at threshold t.

    Args:
        cube: (..., C, H, W) probabilities.
        neighborhood: what the C channels mean.
        min_links: the paper's k, from 1 to C.
        outside: the value of a link that leaves the image.

    Returns:
        (..., H, W) probabilities.
    """
    if not 1 <= min_links <= len(neighborhood):
        raise UserError(f"MIN_LINKS is {min_links}: {neighborhood.name} has {len(neighborhood)}")
    links = agreement(cube, neighborhood, outside=outside)
    if min_links == 1:
        return links.amax(-3)
    return links.topk(min_links, dim=-3).values[..., -1, :, :]


def cube_to_logits(logits: Tensor, neighborhood: Neighborhood = N8, min_links: int = 1) -> Tensor:
    """`cube_to_map` for (..., C, H, W) logits, giving (..., H, W) logits.

    The sigmoid keeps order, so it can wait until one channel is left.
    """
    return cube_to_map(logits, neighborhood, min_links, outside=BACKGROUND_LOGIT)


def cube_to_mask(
    cube: Tensor, neighborhood: Neighborhood = N8, threshold: float = 0.5, min_links: int = 1
) -> Tensor:
    """The paper's decision: (..., C, H, W) probabilities or bools to a (..., H, W) bool mask."""
    return cube_to_map(cube, neighborhood, min_links) > threshold


def flip_cube(cube: Tensor, neighborhood: Neighborhood = N8, *, vertical: bool = False) -> Tensor:
    """The (..., C, H, W) cube of the mirrored image, where left links have become right links.

    A neighbourhood may lack the mirror image of an offset. No channel holds that link, so it is
    made from the cube's map: it is as strong as the less salient of its two ends.
    """
    offsets = neighborhood.offsets
    mirrored = [(-dy, dx) if vertical else (dy, -dx) for dy, dx in offsets]
    channels = dict(zip(offsets, cube.unbind(-3), strict=True))
    if lacking := [offset for offset in mirrored if offset not in channels]:
        saliency = cube_to_map(cube, neighborhood)
        padded = _pad(saliency, neighborhood, 0)
        for offset in lacking:
            channels[offset] = torch.minimum(saliency, _shift(padded, neighborhood, offset))
    flipped = torch.stack([channels[offset] for offset in mirrored], dim=-3)
    return flipped.flip(-2 if vertical else -1)


def _pad(values: Tensor, neighborhood: Neighborhood, fill: float) -> Tensor:
    return F.pad(values, [neighborhood.radius] * 4, value=fill)


def _shift(padded: Tensor, neighborhood: Neighborhood, offset: tuple[int, int]) -> Tensor:
    """The view of a padded map in which each pixel holds its neighbour's value."""
    radius, (dy, dx) = neighborhood.radius, offset
    return padded[..., radius + dy : (dy - radius) or None, radius + dx : (dx - radius) or None]
