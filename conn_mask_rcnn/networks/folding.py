"""Folding constant scales into the weights before them, for inference."""

from itertools import pairwise
from typing import Any

import torch
from timm.layers import LayerScale
from timm.models.vision_transformer import Block
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


@torch.no_grad()
def fold_constants(network: nn.Module) -> None:
    """Remove BatchNorms and layer scales, in place. LoRA must be merged, and the mode eval."""
    for module in list(network.modules()):
        if type(module) is nn.Sequential:
            layers: list[Any] = list(module)
            for index, (conv, norm) in enumerate(pairwise(layers)):
                if type(conv) in (nn.Conv2d, nn.ConvTranspose2d) and type(norm) is nn.BatchNorm2d:
                    is_transposed = isinstance(conv, nn.ConvTranspose2d)
                    module[index] = fuse_conv_bn_eval(conv, norm, transpose=is_transposed)
                    module[index + 1] = nn.Identity()
        elif type(module) is Block and isinstance(module.ls1, LayerScale):
            for linear, scale in (("attn.proj", "ls1"), ("mlp.fc2", "ls2")):
                gamma = module.get_parameter(f"{scale}.gamma")
                for parameter in module.get_submodule(linear).parameters():
                    parameter.transpose(0, -1).mul_(gamma)
                setattr(module, scale, nn.Identity())
