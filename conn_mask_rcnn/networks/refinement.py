"""Enlarging a small map so that its outlines follow the edges of the full-size photo."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.networks.layers import resize


class EdgeRefiner(nn.Module):
    """Bilinear upsampling, plus the evidence of each full-size pixel's colour.

    Near an outline, the small image gives the mean colour on either side. A pixel that is closer
    to the object's colour gains logit, and one closer to the background's loses it. Away from
    outlines the network's own logits are far larger than that.
    """

    def __init__(self, gain: float = 8.0, noise: float = 20.0, window: int = 3) -> None:
        """
        Args:
            gain: the logit that a pixel of exactly the object's colour gains.
            noise: colours that differ by less than this, out of 255, say little.
            window: the side of the area that the colours come from, in pairs of small pixels.
        """
        super().__init__()
        self.gain = gain
        self.noise = noise
        self.window = window

    def forward(self, logits: Tensor, small: Tensor, photos: Tensor) -> Tensor:
        """
        Args:
            logits: (N, 1, h, w).
            small: (N, 3, h, w), the photos as the network saw them.
            photos: (N, 3, H, W), from 0 to 255.

        Returns:
            (N, 1, H, W) logits.
        """
        size = photos.shape[-2:]
        enlarged = resize(logits, size)
        # A map of about the photo's size is right as it is: fade in from 1.5 to 3 times smaller.
        areas = size[0] * size[1], logits.shape[-2] * logits.shape[-1]
        if not torch.compiler.is_exporting() and areas[0] <= 1.5**2 * areas[1]:
            return enlarged
        zoom = (logits.new_full((), areas[0]) / logits.new_full((), areas[1])).sqrt()
        strength = self.gain * (zoom / 1.5 - 1).clamp(0, 1)

        sureness = F.avg_pool2d(logits, 2, ceil_mode=True).mul(0.5).tanh()
        colors = F.avg_pool2d(small, 2, ceil_mode=True)
        inside, inside_share = self._mean_color(colors, sureness.relu().square())
        outside, outside_share = self._mean_color(colors, (-sureness).relu().square())
        contrast = inside - outside
        both_sides = (20 * torch.minimum(inside_share, outside_share)).clamp(max=1)
        slope = 2 * both_sides * contrast / (contrast.square().sum(1, keepdim=True) + self.noise**2)
        offset = (slope * (inside + outside) / 2).sum(1, keepdim=True)
        evidence = (resize(slope, size) * photos).sum(1, keepdim=True) - resize(offset, size)
        return enlarged + strength * evidence.clamp(-1, 1)

    def _mean_color(self, colors: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The local weighted mean of (N, 3, h, w) colours, and the local mean weight."""
        sums = torch.cat([colors * weights, weights], dim=1)
        for _ in range(2):
            sums = F.avg_pool2d(sums, self.window, stride=1, padding=self.window // 2)
        return sums[:, :3] / (sums[:, 3:] + 1e-5), sums[:, 3:]
