"""A faster vision transformer: where four neighbouring tokens are alike, one stands for them.

Sky and the inside of an object merge, and outlines keep their resolution. The number of merges is
fixed, so shapes stay static.
"""

from typing import Any

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor
from torch.nn import functional as F

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.regions import pick


def check_mergeable(body: Any, share: float) -> None:
    """`body` is a timm model built with `features_only`."""
    vit = getattr(body, "model", None)
    if not 0 <= share <= 1:
        raise UserError(f"MODEL.ENCODER.MERGE is {share}: it is a share, from 0 to 1")
    if type(vit) is not VisionTransformer or any(side % 2 for side in vit.patch_embed.grid_size):
        raise UserError(
            "MODEL.ENCODER.MERGE needs a plain vision transformer, and an even number of patches "
            "along MODEL.CONNNET.CANVAS. Change the canvas, or set MODEL.ENCODER.MERGE 0.0"
        )


def merged_features(body: Any, pixels: Tensor, share: float) -> list[Tensor]:
    """What `body` gives for (N, 3, H, W) pixels: (N, C, h, w) for each of its levels.

    After the first level, `share` of the 2 x 2 windows go on as one token each.
    """
    vit = body.model
    levels = sorted(index % len(vit.blocks) for index in body.out_indices)
    tokens = vit.norm_pre(vit._pos_embed(vit.patch_embed(pixels)))
    for block in vit.blocks[: levels[0] + 1]:
        tokens = block(tokens)
    prefix, (height, width) = vit.num_prefix_tokens, vit.patch_embed.grid_size
    windows = _to_windows(tokens[:, prefix:], height, width)
    means = windows.mean(2)
    likeness = F.cosine_similarity(windows, means.unsqueeze(2), dim=-1).amin(2)
    order = likeness.topk(likeness.shape[1]).indices
    places = order.topk(order.shape[1], largest=False).indices
    count = round(share * order.shape[1])
    merged, whole = pick(means, order[:, :count]), pick(windows, order[:, count:]).flatten(1, 2)
    start = tokens = torch.cat([tokens[:, :prefix], merged, whole], dim=1)

    features = [windows]
    for index in range(levels[0] + 1, levels[-1] + 1):
        tokens = vit.blocks[index](tokens)
        if index in levels:
            # Each token of a window gains what the window gained, so they keep their differences.
            gains = (tokens - start)[:, prefix:]
            shared = gains[:, :count].unsqueeze(2).expand(-1, -1, 4, -1)
            by_rank = torch.cat([shared, gains[:, count:].unflatten(1, (-1, 4))], dim=1)
            features.append(windows + pick(by_rank, places))
    return [_to_grid(level, height, width) for level in features]


def _to_windows(tokens: Tensor, height: int, width: int) -> Tensor:
    """(N, h * w, C) to (N, h * w / 4, 4, C)."""
    cells = tokens.unflatten(1, (height // 2, 2, width // 2, 2)).transpose(2, 3)
    return cells.flatten(3, 4).flatten(1, 2)


def _to_grid(windows: Tensor, height: int, width: int) -> Tensor:
    """(N, h * w / 4, 4, C) to (N, C, h, w)."""
    cells = windows.unflatten(2, (2, 2)).unflatten(1, (height // 2, width // 2)).transpose(2, 3)
    return cells.flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
