"""The connectivity ROI head of the instance network: who owns each pixel of a region."""

from typing import NamedTuple

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from conn_mask_rcnn.networks.layers import conv_block, deconv_block
from conn_mask_rcnn.networks.regions import crop


class Ownership(NamedTuple):
    """For each of R regions."""

    cubes: Tensor  # (R, links, 56, 56) logits
    gates: Tensor  # (R, 1, 56, 56) in [0, 1]: how far the whole image's outline is to be trusted
    quality: Tensor  # (R,) logit of the IoU that the mask is expected to have


class OwnershipHead(nn.Module):
    """Attention between a region's cells and its seed, which says which object is meant."""

    GRID = 14
    SIZE = 4 * GRID

    def __init__(self, *, coarse_dim: int, fine_dim: int, dim: int, depth: int, links: int) -> None:
        super().__init__()
        self.embed_cells = nn.Conv2d(coarse_dim, dim, 1)
        self.embed_seed = nn.Linear(coarse_dim + 4, dim)
        self.embed_affinity = nn.Conv2d(1, dim, 1)
        self.positions = nn.Parameter(0.2 * torch.randn(1, self.GRID**2, dim))
        heads = max(1, dim // 32)
        self.blocks = nn.Sequential(
            *(Block(dim, heads, mlp_ratio=3.0, qkv_bias=True) for _ in range(depth)),
            nn.LayerNorm(dim),
        )
        self.quality = nn.Sequential(nn.Linear(2 * dim, dim), nn.ReLU(), nn.Linear(dim, 1))
        narrow = dim // 6
        self.upsample = nn.Sequential(
            deconv_block(dim, 2 * narrow),
            conv_block(2 * narrow, 2 * narrow),
            deconv_block(2 * narrow, narrow),
        )
        self.embed_detail = nn.Conv2d(fine_dim + 1, narrow, 1)
        self.predictor = nn.Sequential(
            conv_block(narrow, narrow), nn.Conv2d(narrow, links + 1, 3, padding=1)
        )

    def forward(
        self, coarse: Tensor, detail: Tensor, regions: Tensor, seeds: Tensor, affinity: Tensor
    ) -> Ownership:
        """
        Args:
            coarse: (N, coarse_dim, h, w) features.
            detail: (N, fine_dim + 1, H / 4, W / 4) features and saliency.
            regions: (N, K, 4) boxes.
            seeds: (N, K, coarse_dim) features of the cells that proposed them.
            affinity: (N, K, h, w) how well each cell's own box agrees with the seed's.
        """
        affinity = affinity.flatten(0, 1).unsqueeze(1).to(coarse.dtype)
        own_affinity = crop(affinity, regions.reshape(-1, 1, 4), self.GRID)
        cells = crop(self.embed_cells(coarse), regions, self.GRID)
        cells = (cells + self.embed_affinity(own_affinity)).flatten(2).transpose(1, 2)
        seed = (
            self.embed_seed(torch.cat([seeds, regions.to(seeds.dtype)], dim=-1))
            .flatten(0, 1)
            .unsqueeze(1)
        )
        tokens = self.blocks(torch.cat([seed, cells + seed + self.positions], dim=1))
        seed, cells = tokens[:, 0], tokens[:, 1:]
        quality = self.quality(torch.cat([seed, cells.mean(1)], dim=-1))
        maps = self.upsample(cells.transpose(1, 2).unflatten(2, (self.GRID, self.GRID)))
        outputs = self.predictor(maps + crop(self.embed_detail(detail), regions, self.SIZE)).float()
        return Ownership(outputs[:, :-1], outputs[:, -1:].sigmoid(), quality.squeeze(1).float())
