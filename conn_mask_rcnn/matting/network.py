"""The two small U-Nets that turn a rough alpha into a better one."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.networks.layers import conv_block

# The colours on either side of an outline are averaged on a grid of this many pixels.
_COLOR_STRIDE = 4
# Colours that differ by less than this, out of 1, say little about alpha.
_COLOR_NOISE = 0.05


class MatteNet(nn.Module):
    """Corrects a prior alpha, given how each pixel compares with the colours on either side."""

    def __init__(self, widths: Sequence[int], windows: Sequence[int]) -> None:
        """
        Args:
            widths: the channels at a half, a quarter and so on of the input's size.
            windows: the sides, in cells of the colour grid, over which colours are averaged.
        """
        super().__init__()
        self.windows = tuple(windows)
        self.stem = nn.Sequential(
            nn.Conv2d(8 + len(windows), widths[0], 4, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(widths[0]),
            nn.ReLU(inplace=True),
            conv_block(widths[0], widths[0]),
        )
        steps = list(pairwise(widths))
        self.downs = nn.ModuleList(
            nn.Sequential(conv_block(fine, coarse, stride=2), conv_block(coarse, coarse))
            for fine, coarse in steps
        )
        self.narrows = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps)
        self.ups = nn.ModuleList(conv_block(fine, fine) for fine, _ in steps)
        # For each pixel: an offset, and the weights of its colour and of its projected alpha.
        self.head = nn.Conv2d(widths[0], 4 * 5, 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor, prior: Tensor) -> Tensor:
        """
        Args:
            images: (N, 3, H, W) RGB from 0 to 1. The sides are multiples of 2 ** len(widths).
            prior: (N, 1, H, W) from 0 to 1.

        Returns:
            (N, 1, H, W) alpha, which goes beyond 0 and 1 where the network is sure.
        """
        with torch.autocast(images.device.type, enabled=False):
            from_object, from_background, projections = self._compare_colors(images, prior)
        brightness = images.mean(1, keepdim=True)
        cues = [4 * from_object, 4 * from_background, *projections, prior - 0.5, brightness - 0.5]
        levels = [self.stem(torch.cat(cues, dim=1).contiguous(memory_format=torch.channels_last))]
        for down in self.downs:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for narrow, up in zip(self.narrows[::-1], self.ups[::-1], strict=True):
            features = up(levels.pop() + F.interpolate(narrow(features), scale_factor=2))
        offset, slopes, trust = F.pixel_shuffle(self.head(features), 2).float().split([1, 3, 1], 1)
        by_color = (slopes * (from_object + from_background)).sum(1, keepdim=True)
        return prior + offset + 2 * by_color + trust * (projections[0] - prior)

    def _compare_colors(self, images: Tensor, prior: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Each pixel less the object's colour nearby, and less the background's, as (N, 3, H, W).

        Also, for each window, where the pixel lies between those two colours, as (N, 1, H, W).
        """
        sides = []
        for share in (prior, 1 - prior):
            weight = share.square().square()
            sums = F.avg_pool2d(torch.cat([images * weight, weight], dim=1), _COLOR_STRIDE)
            sides.append(sums * sums[:, 3:].square())  # cells that the outline crosses count less
        sums = torch.cat(sides, dim=1)
        colors = F.avg_pool2d(images, _COLOR_STRIDE).repeat(1, 2, 1, 1)
        projections = []
        for window in reversed(self.windows):
            # Where a window holds no sure pixel, the colour of the wider one stands.
            totals, weights = _box_blur(sums, window).unflatten(1, (2, 4)).split([3, 1], dim=2)
            colors = ((totals + 1e-3 * colors.unflatten(1, (2, 3))) / (weights + 1e-3)).flatten(
                1, 2
            )
            enlarged = F.interpolate(colors, scale_factor=_COLOR_STRIDE, mode="bilinear")
            from_object, from_background = (images - side for side in enlarged.chunk(2, dim=1))
            contrast = from_background - from_object
            along = (from_background * contrast).sum(1, keepdim=True) + _COLOR_NOISE**2 * prior
            projected = along / (contrast.square().sum(1, keepdim=True) + _COLOR_NOISE**2)
            projections.append(projected.clamp(-0.25, 1.25))
        return from_object, from_background, projections[::-1]


def build_matte_networks() -> nn.ModuleDict:
    """`coarse` sees far, and finds what a saliency map left out. `fine` sharpens its answer."""
    return nn.ModuleDict(
        {"coarse": MatteNet((32, 48, 64, 96), (5, 21)), "fine": MatteNet((16, 32), (5,))}
    )


def _box_blur(maps: Tensor, side: int) -> Tensor:
    for kernel in ((1, side), (side, 1)):
        maps = F.avg_pool2d(maps, kernel, stride=1, padding=(kernel[0] // 2, kernel[1] // 2))
    return maps
