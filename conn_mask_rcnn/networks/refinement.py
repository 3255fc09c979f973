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

    taps: Tensor

    def __init__(self, gain: float = 4.0, noise: float = 30.0, radius: int = 1) -> None:
        """
        Args:
            gain: the logit that a pixel of exactly the object's colour gains.
            noise: colours that differ by less than this, out of 255, say little.
            radius: of the area that the colours come from, in pairs of small pixels.
        """
        super().__init__()
        self.gain = gain
        self.noise = noise
        triangle = (radius + 1 - torch.arange(-radius, radius + 1).abs()) / (radius + 1) ** 2
        taps = torch.outer(triangle, triangle).repeat(8, 1, 1, 1)
        self.register_buffer("taps", taps, persistent=False)

    def forward(self, logits: Tensor, small: Tensor, photos: Tensor) -> Tensor:
        """
        Args:
            logits: (N, M, h, w), M maps of each photo.
            small: (N, 3, h, w), the photos as the network saw them.
            photos: (N, 3, H, W), from 0 to 255.

        Returns:
            (N, M, H, W) logits.
        """
        return self.enlarge(logits, self.color_rules(logits, small), photos)

    def color_rules(self, logits: Tensor, small: Tensor) -> Tensor:
        """(N, M * 4, h / 2, w / 2): for each map, the weights of R, G, B and 1 in the evidence."""
        count, maps = logits.shape[:2]
        halved = [(side + 1) // 2 for side in logits.shape[-2:]]
        sureness = resize(logits, halved).mul(0.5).tanh().unsqueeze(2)
        colors = resize(small, halved).unsqueeze(1)
        weights = sureness.relu().square(), (-sureness).relu().square()
        sums = torch.cat([colors * weights[0], colors * weights[1], *weights], dim=2).flatten(0, 1)
        sums = F.conv2d(sums, self.taps, padding=self.taps.shape[-1] // 2, groups=8)
        inside, outside, inside_share, outside_share = sums.split([3, 3, 1, 1], dim=1)
        inside, outside = inside / (inside_share + 1e-5), outside / (outside_share + 1e-5)
        contrast = inside - outside
        both_sides = (20 * torch.minimum(inside_share, outside_share)).clamp(max=1)
        slope = 2 * both_sides * contrast / (contrast.square().sum(1, keepdim=True) + self.noise**2)
        offset = (slope * (inside + outside)).sum(1, keepdim=True) / -2
        return torch.cat([slope, offset], dim=1).unflatten(0, (count, maps)).flatten(1, 2)

    def enlarge(self, logits: Tensor, rules: Tensor, photos: Tensor) -> Tensor:
        """The part of `forward` that depends on the photos' size."""
        size = photos.shape[-2:]
        enlarged = resize(logits, size)
        # A map of about the photo's size is right as it is: fade in from 1.5 to 3 times smaller.
        areas = size[0] * size[1], logits.shape[-2] * logits.shape[-1]
        if not torch.compiler.is_exporting() and areas[0] <= 1.5**2 * areas[1]:
            return enlarged
        zoom = (logits.new_full((), areas[0]) / logits.new_full((), areas[1])).sqrt()
        strength = self.gain * (zoom / 1.5 - 1).clamp(0, 1)
        *slopes, offset = rules.unflatten(1, (-1, 4)).unbind(2)
        evidence = resize(offset, size)
        for slope, channel in zip(slopes, photos.split(1, dim=1), strict=True):
            evidence = evidence.addcmul(resize(slope, size), channel)
        return enlarged.addcmul(strength, evidence.clamp(-1, 1))
