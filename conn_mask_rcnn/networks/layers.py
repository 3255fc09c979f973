"""Small building blocks that several networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv_block(
    in_channels: int, out_channels: int, kernel: int = 3, *, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def deconv_block(in_channels: int, out_channels: int) -> nn.Sequential:
    """Doubles the height and the width."""
    deconv = nn.ConvTranspose2d(in_channels, out_channels, 2, stride=2, bias=False)
    return nn.Sequential(deconv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def bilinear_deconv(channels: int) -> nn.ConvTranspose2d:
    """A stride-2 deconvolution that starts out as bilinear upsampling of each channel."""
    deconv = nn.ConvTranspose2d(channels, channels, 4, stride=2, padding=1, bias=False)
    taps = torch.tensor([0.25, 0.75, 0.75, 0.25])
    deconv.weight.data.copy_(torch.eye(channels)[:, :, None, None] * torch.outer(taps, taps))
    return deconv


def resize(maps: Tensor, size: Sequence[int], *, antialias: bool = False) -> Tensor:
    """Bilinear (N, C, h, w) to (N, C, *size), in the dtype that it is given."""
    # CUDA autocast would widen these, the largest tensors of a decoder, to float32.
    with torch.autocast("cuda", enabled=False):
        return F.interpolate(maps, size=tuple(size), mode="bilinear", antialias=antialias)


class NonLocalBlock(nn.Module):
    """Embedded-Gaussian non-local block (ConnNet, eq. 1 to 3). It starts as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        inner = channels // 2
        self.theta_phi_g = nn.Conv2d(channels, 3 * inner, 1)
        self.w_z = nn.Conv2d(inner, channels, 1)
        for parameter in self.w_z.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        """(N, C, H, W) to the same shape."""
        tokens = self.theta_phi_g(x).flatten(2).transpose(1, 2).contiguous().unsqueeze(1)
        # Attention's 1 / sqrt(d) is a constant that W_theta absorbs.
        y = F.scaled_dot_product_attention(*tokens.chunk(3, dim=-1))
        return x + self.w_z(y.squeeze(1).transpose(1, 2).unflatten(2, x.shape[-2:]))


class ASPP(nn.Module):
    """Atrous spatial pyramid pooling: four dilated branches, each scoring the cube, summed."""

    RATES = (6, 12, 18, 24)

    def __init__(self, in_channels: int, dim: int, out_channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                conv_block(in_channels, dim, dilation=rate),
                conv_block(dim, dim, 1),
                nn.Conv2d(dim, out_channels, 1),
            )
            for rate in self.RATES
        )

    def forward(self, x: Tensor) -> Tensor:
        """(N, in_channels, H, W) to (N, out_channels, H, W) logits."""
        return torch.stack([branch(x) for branch in self.branches]).sum(0)
