"""Random draws and grids for augmenting a batch, shaped to broadcast over its images."""

import torch
from torch import Tensor

from conn_mask_rcnn.networks.regions import cell_centers


def uniform(low: float, high: float, like: Tensor) -> Tensor:
    """(N, 1, 1, 1): one draw for each row of `like`."""
    return low + (high - low) * torch.rand(len(like), 1, 1, 1, device=like.device)


def chance(probability: float, like: Tensor) -> Tensor:
    """(N, 1, 1, 1) bool: one draw for each row of `like`."""
    return uniform(0, 1, like) < probability


def unit_square(size: int, like: Tensor) -> Tensor:
    """(1, size, size, 2) x and y from -0.5 to 0.5."""
    return cell_centers(size, size, like).view(1, size, size, 2) - 0.5
