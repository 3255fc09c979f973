"""Boxes, and moving maps into and out of them, with static shapes.

Boxes are (x0, y0, x1, y1) as shares of the image, from 0 to 1. Bilinear resampling is separable,
so ROIAlign and pasting are two matrix products each, which every runtime does well.
"""

import torch
from torch import Tensor


def pixel_centers(count: int, like: Tensor) -> Tensor:
    """(count,) positions from 0 to 1, on the device of `like`."""
    return (torch.arange(count, device=like.device, dtype=torch.float32) + 0.5) / count


def pick(values: Tensor, indices: Tensor) -> Tensor:
    """(N, L, ...) values at (N, K) indices, as (N, K, ...)."""
    count, length = values.shape[:2]
    rows = indices + length * torch.arange(count, device=values.device).unsqueeze(1)
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, indices.shape)


def box_iou(a: Tensor, b: Tensor, *, generalized: bool = False) -> Tensor:
    """The IoU, or the generalised IoU, of two broadcastable (..., 4) tensors, as (...)."""
    overlap = _area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - overlap + 1e-7
    if not generalized:
        return overlap / union
    hull = _area(torch.minimum(a[..., :2], b[..., :2]), torch.maximum(a[..., 2:], b[..., 2:]))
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
    rows = _bilinear_weights(y0 + (y1 - y0) * steps, height)
    columns = _bilinear_weights(x0 + (x1 - x0) * steps, width)
    by_row = rows.flatten(1, 2) @ maps.permute(0, 2, 3, 1).reshape(count, height, -1)
    by_column = by_row.reshape(-1, size, width, channels).transpose(1, 2).flatten(2)
    crops = columns.flatten(0, 1) @ by_column
    return crops.unflatten(2, (size, channels)).permute(0, 3, 2, 1)


def paste(crops: Tensor, boxes: Tensor, size: tuple[int, int], outside: float = 0.0) -> Tensor:
    """The reverse of `crop`: (N, K, h, w) crops and (N, K, 4) boxes, to (N, K, *size) maps."""
    x0, y0, x1, y1 = boxes.unsqueeze(-1).unbind(-2)
    weights = []
    for low, high, side, crop_side in zip((y0, x0), (y1, x1), size, crops.shape[-2:], strict=True):
        positions = (pixel_centers(side, boxes) - low) / (high - low)
        inside = (positions >= 0) & (positions <= 1)
        weights.append(_bilinear_weights(positions, crop_side) * inside.unsqueeze(-1))
    rows, columns = weights
    # bfloat16 weights do not sum to one, which would shift every logit by a share of `outside`.
    with torch.autocast("cuda", enabled=False):
        return rows @ (crops.float() - outside) @ columns.transpose(-1, -2) + outside


def _area(low: Tensor, high: Tensor) -> Tensor:
    sides = (high - low).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


def _bilinear_weights(positions: Tensor, count: int) -> Tensor:
    """(..., P) positions from 0 to 1, to (..., P, count) weights over `count` pixels."""
    clamped = positions.clamp(0.5 / count, 1 - 0.5 / count).unsqueeze(-1)
    return (1 - count * (clamped - pixel_centers(count, positions)).abs()).clamp(min=0)
