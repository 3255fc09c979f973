"""Decoders: from an encoder's four feature maps to the logits of a connectivity cube."""

import math
from typing import Any, ClassVar, NamedTuple

import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.encoder import Encoder
from conn_mask_rcnn.networks.layers import (
    ASPP,
    NonLocalBlock,
    bilinear_deconv,
    conv_block,
    deconv_block,
    resize,
)
from conn_mask_rcnn.registries import DECODER_REGISTRY


class Decoder(nn.Module):
    """Called with the encoder's features and the (N, 3, H, W) normalised pixels.

    It returns (N, links, h, w) logits, which are resized to the image if they are smaller.
    """

    # What this decoder needs from `timm.create_model`.
    ENCODER_OPTIONS: ClassVar[dict[str, Any]] = {}

    @classmethod
    def from_config(cls, cfg: CfgNode, encoder: Encoder, links: int) -> "Decoder":
        """Override it to read keys of your own."""
        return cls(encoder, cfg.MODEL.CONNNET.DIM, links)


def _deconvolutions(links: int, stride: int) -> nn.Sequential:
    """Successive stride-2 deconvolutions, from `stride` to the full size."""
    return nn.Sequential(*(bilinear_deconv(links) for _ in range(round(math.log2(stride)))))


@DECODER_REGISTRY.register("fpn")
class FPNDecoder(Decoder):
    """A feature pyramid (Lin et al.) whose levels are summed at the finest, then deconvolved."""

    def __init__(self, encoder: Encoder, dim: int, links: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(conv_block(width, dim, 1) for width in encoder.channels)
        self.outputs = nn.ModuleList(conv_block(dim, dim // 2) for _ in encoder.channels)
        self.head = nn.Sequential(
            conv_block(dim // 2, dim // 2),
            deconv_block(dim // 2, dim // 4),
            nn.ConvTranspose2d(dim // 4, links, 4, stride=2, padding=1),
        )

    def forward(self, features: list[Tensor], pixels: Tensor) -> Tensor:
        top_down = self.laterals[-1](features[-1])
        merged = self.outputs[-1](top_down)
        for level in reversed(range(len(features) - 1)):
            size = features[level].shape[-2:]
            top_down = self.laterals[level](features[level]) + resize(top_down, size)
            merged = self.outputs[level](top_down) + resize(merged, size)
        return self.head(merged)


class _Bottleneck(nn.Sequential):
    """The residual branch of BlitzNet's blocks. GroupNorm, since its maps shrink to one pixel."""

    def __init__(self, in_channels: int, dim: int, stride: int = 1) -> None:
        inner = dim // 2
        super().__init__(
            nn.Conv2d(in_channels, inner, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(inner, inner, 3, stride, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(inner, dim, 1),
            nn.GroupNorm(4, dim),
        )


@DECODER_REGISTRY.register("blitznet")
class BlitzNetDecoder(Decoder):
    """BlitzNet (Dvornik et al.): a down-scale stream, ResSkip blocks back up, then ASPP."""

    DOWN_BLOCKS = 2

    def __init__(self, encoder: Encoder, dim: int, links: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(conv_block(width, dim, 1) for width in encoder.channels)
        self.down = nn.ModuleList(_Bottleneck(dim, dim, 2) for _ in range(self.DOWN_BLOCKS))
        skips = len(encoder.channels) + self.DOWN_BLOCKS - 1
        self.res_skips = nn.ModuleList(_Bottleneck(2 * dim, dim) for _ in range(skips))
        self.aspp = ASPP(dim, dim // 4, links)
        self.upsample = _deconvolutions(links, encoder.strides[0])

    def forward(self, features: list[Tensor], pixels: Tensor) -> Tensor:
        stream = [lateral(level) for lateral, level in zip(self.laterals, features, strict=True)]
        # In bfloat16, oneDNN gives garbage gradients for a strided convolution of one pixel.
        with torch.autocast("cpu", enabled=False):
            for block in self.down:
                x = stream[-1].to(next(block.parameters()).dtype)
                stream.append(F.relu(x[..., ::2, ::2] + block(x)))
        x = stream.pop()
        for res_skip, skip in zip(self.res_skips, reversed(stream), strict=True):
            x = resize(x.to(skip.dtype), skip.shape[-2:])
            x = F.relu(x + res_skip(torch.cat([x, skip], dim=1)))
        return self.upsample(self.aspp(x))


@DECODER_REGISTRY.register("deeplab")
class DeepLabDecoder(Decoder):
    """DeepLab v2 (Chen et al.): ASPP on an encoder that is dilated to stride 8."""

    ENCODER_OPTIONS: ClassVar = {"output_stride": 8}

    def __init__(self, encoder: Encoder, dim: int, links: int) -> None:
        super().__init__()
        if any(isinstance(block, NonLocalBlock) for block in encoder.after_stage[:-1]):
            raise UserError(
                "DeepLab reads only the last stage, and this encoder takes a non-local block only "
                "beside a stage: set MODEL.CONNNET.NON_LOCAL_STAGE to res5 or ''"
            )
        self.aspp = ASPP(encoder.channels[-1], dim, links)
        self.upsample = _deconvolutions(links, encoder.strides[-1])

    def forward(self, features: list[Tensor], pixels: Tensor) -> Tensor:
        return self.upsample(self.aspp(features[-1]))


@DECODER_REGISTRY.register("fcn8")
class FCN8Decoder(Decoder):
    """FCN-8 (Long et al.): scores from the three deepest levels, deconvolved and summed."""

    def __init__(self, encoder: Encoder, dim: int, links: int) -> None:
        super().__init__()
        self.scores = nn.ModuleList(nn.Conv2d(width, links, 1) for width in encoder.channels[1:])
        self.deconvs = nn.ModuleList(bilinear_deconv(links) for _ in range(2))
        self.upsample = _deconvolutions(links, encoder.strides[1])

    def forward(self, features: list[Tensor], pixels: Tensor) -> Tensor:
        *skips, x = [score(level) for score, level in zip(self.scores, features[1:], strict=True)]
        for deconv, skip in zip(self.deconvs, reversed(skips), strict=True):
            x = skip + resize(deconv(x), skip.shape[-2:])
        return self.upsample(x)


class Decoded(NamedTuple):
    cube: Tensor  # (N, links, H, W) logits
    fine: Tensor  # (N, dim / 4, H / 4, W / 4) features


@DECODER_REGISTRY.register("detail")
class DetailDecoder(Decoder):
    """For a vision transformer, whose levels are all coarse: a stem on the pixels adds detail."""

    def __init__(self, encoder: Encoder, dim: int, links: int) -> None:
        super().__init__()
        if len(set(encoder.strides)) > 1:
            raise UserError("the detail decoder needs an encoder of one stride, such as a ViT")
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in encoder.channels)
        self.reduce = nn.Linear(sum(encoder.channels), dim)
        self.coarse = nn.Sequential(
            deconv_block(dim, dim // 2),
            conv_block(dim // 2, dim // 2),
            conv_block(dim // 2, dim // 4),
        )
        self.stem_2 = conv_block(3, dim // 8, stride=2)
        self.stem_4 = nn.Sequential(
            conv_block(dim // 8, dim // 4, stride=2), conv_block(dim // 4, dim // 4)
        )
        self.fuse_4 = nn.Sequential(conv_block(dim // 4, dim // 4), conv_block(dim // 4, dim // 4))
        self.narrow = nn.Conv2d(dim // 4, dim // 8, 1)
        self.head = nn.Sequential(
            conv_block(dim // 8, dim // 8),
            nn.Conv2d(dim // 8, 4 * links, 3, padding=1),
            nn.PixelShuffle(2),
        )

    def forward(self, features: list[Tensor], pixels: Tensor) -> Tensor:
        return self.decode(self.merge(features), pixels).cube

    def merge(self, features: list[Tensor]) -> Tensor:
        """The levels as one (N, dim, h, w) map."""
        return self.reduce(self.stack(features)).permute(0, 3, 1, 2)

    def stack(self, features: list[Tensor]) -> Tensor:
        """The levels normalised and side by side: (N, h, w, the sum of their channels)."""
        levels = zip(self.norms, features, strict=True)
        return torch.cat([norm(level.permute(0, 2, 3, 1)) for norm, level in levels], dim=-1)

    def fuse(self, merged: Tensor, stem_2: Tensor) -> Tensor:
        """The merged levels with the detail of the stem's first map: (N, dim / 4, H / 4, W / 4)."""
        stem_4 = self.stem_4(stem_2)
        return self.fuse_4(stem_4 + resize(self.coarse(merged), stem_4.shape[-2:]))

    def decode(self, merged: Tensor, pixels: Tensor) -> Decoded:
        stem_2 = self.stem_2(pixels)
        fine = self.fuse(merged, stem_2)
        return Decoded(self.head(stem_2 + resize(self.narrow(fine), stem_2.shape[-2:])), fine)
