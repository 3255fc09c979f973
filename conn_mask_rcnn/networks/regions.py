"""Boxes, and moving maps into and out of them, with static shapes.

Boxes are (x0, y0, x1, y1) as shares of the image, from 0 to 1. Bilinear resampling is separable,
so ROIAlign and pasting are two matrix products each, which every runtime does well.
"""

import torch
from torch import Tensor


def pixel_centers(count: int, like: Tensor) -> Tensor:
    """(count,) positions from 0 to 1, on the device of `like`."""
    return (torch.arange(count, device=like.device, dtype=torch.float32) + 0.5) / count


def cell_centers(height: int, width: int, like: Tensor) -> Tensor:
    """(height * width, 2) x and y from 0 to 1, row by row, on the device of `like`."""
    axes = pixel_centers(width, like), pixel_centers(height, like)
    return torch.stack(torch.meshgrid(*axes, indexing="xy"), dim=-1).flatten(0, 1)


def pick(values: Tensor, indices: Tensor) -> Tensor:
    """(N, L, ...) values at (N, K) indices, as (N, K, ...)."""
    count, length = values.shape[:2]
    rows = indices + length * torch.arange(count, device=values.device).unsqueeze(1)
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, indices.shape)


def box_iou(a: Tensor, b: Tensor, *, generalized: bool = False) -> Tensor:
    """The IoU, or the generalised IoU, of two broadcastable (..., 4) tensors, as (...)."""
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = a.unbind(-1), b.unbind(-1)
    width = (torch.minimum(ax1, bx1) - torch.maximum(ax0, bx0)).relu()
    overlap = width * (torch.minimum(ay1, by1) - torch.maximum(ay0, by0)).relu()
    union = ((ax1 - ax0) * (ay1 - ay0) + 1e-7) + (bx1 - bx0) * (by1 - by0) - overlap
    if not generalized:
        return overlap / union
    hull = torch.maximum(ax1, bx1) - torch.minimum(ax0, bx0)
    hull = hull * (torch.maximum(ay1, by1) - torch.minimum(ay0, by0))
    return overlap / union - 1 + union / (hull + 1e-7)


def mask_boxes(masks: Tensor) -> Tensor:
    """(..., H, W) bool to (..., 4) float boxes in pixels. An empty mask gives zeros."""
    occupied = masks.to(torch.uint8)
    edges = []
    for profile in (occupied.amax(-2).float(), occupied.amax(-1).float()):
        ends = torch.ones_like(profile).cumsum(-1)
        high = (profile * ends).amax(-1)
        edges.append((torch.minimum(profile.argmax(-1).float(), high), high))
    (x0, x1), (y0, y1) = edges
    return torch.stack([x0, y0, x1, y1], dim=-1)


def crop(maps: Tensor, boxes: Tensor, size: int) -> Tensor:
    """ROIAlign: (N, C, H, W) maps and (N, K, 4) boxes inside them, to (N * K, C, size, size)."""
    count, channels, height, width = maps.shape
    steps = pixel_centers(size, boxes)
    x0, y0, x1, y1 = boxes.unsqueeze(-1).unbind(-2)
    rows = _bilinear_weights(y0 + (y1 - y0) * steps, height).to(maps.dtype)
    columns = _bilinear_weights(x0 + (x1 - x0) * steps, width).to(maps.dtype)
    by_row = rows.flatten(1, 2) @ maps.permute(0, 2, 3, 1).reshape(count, height, -1)
    crops = columns.flatten(0, 1).unsqueeze(1) @ by_row.view(-1, size, width, channels)
    return crops.permute(0, 3, 1, 2)


def paste(crops: Tensor, boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """The reverse of `crop`: (..., K, h, w) crops in (..., K, 4) boxes, to (..., K, *size) maps.

    The maps are zero outside the boxes.
    """
    x0, y0, x1, y1 = boxes.unsqueeze(-1).unbind(-2)
    weights = []
    for low, high, side, crop_side in zip((y0, x0), (y1, x1), size, crops.shape[-2:], strict=True):
        positions = (pixel_centers(side, boxes) - low) / (high - low)
        inside = (positions >= 0) & (positions <= 1)
        weights.append(_bilinear_weights(positions, crop_side) * inside.unsqueeze(-1))
    rows, columns = weights
    # bfloat16 weights do not sum to one, which would scale the logits.
    with torch.autocast("cuda" if crops.is_cuda else "cpu", enabled=False):
        return rows @ crops.float() @ columns.transpose(-1, -2)


def _bilinear_weights(positions: Tensor, count: int) -> Tensor:
    """(..., P) positions from 0 to 1, to (..., P, count) weights over `count` pixels."""
    clamped = positions.clamp(0.5 / count, 1 - 0.5 / count).unsqueeze(-1)
    return (1 - count * (clamped - pixel_centers(count, positions)).abs()).clamp(min=0)
