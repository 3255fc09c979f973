"""Generated images that hold no object: flat colours, gradients, noise, stripes and grids."""

import math

import torch
from torch import Tensor

from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.regions import pixel_centers


def random_textures(like: Tensor) -> Tensor:
    """(N, 3, S, S) RGB from 0 to 255, with the shape and device of `like`."""
    count, _, size, _ = like.shape

    def draw(channels: int = 1, side: int = 1) -> Tensor:
        return torch.rand(count, channels, side, side, device=like.device)

    pattern = (draw(side=2) - 0.5) * draw()
    for side in (8, 32, 96, size):
        pattern = resize(pattern, (side, side)) + (draw(side=side) - 0.5) * 2 * draw() ** 3
    positions = pixel_centers(size, like)
    angle, has_waves = draw() * math.pi, draw() < 0.5
    for turn in (0, math.pi / 2):
        along = positions * (angle + turn).cos() + positions[:, None] * (angle + turn).sin()
        waves = (along * (30 + 220 * draw() ** 2) + 6 * draw() * pattern).sin() + draw() - 0.5
        pattern = pattern + (waves * 8 * draw()).tanh() * has_waves * draw() ** 2 / 2
    base = torch.lerp(draw(), draw(3), draw())
    contrast = torch.lerp(draw(), 2 * draw(3) - 1, draw()) * draw()
    return 255 * (base + contrast * pattern).clamp(0, 1)
