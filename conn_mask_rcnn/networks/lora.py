"""Low-rank adaptation (Hu et al.) of a frozen encoder."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize


class LowRankUpdate(nn.Module):
    """Turns a frozen weight W into W + up @ down, where `up` starts at zero.

    Updating the weight, and not the activations, leaves one matrix product per layer.
    """

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        bound = layer.in_features**-0.5
        self.down = nn.Parameter(torch.empty(rank, layer.in_features).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.up @ self.down


def add_lora(module: nn.Module, rank: int) -> None:
    """Freeze `module`, and give each of its linear layers a trainable update."""
    module.requires_grad_(False)
    for layer in [layer for layer in module.modules() if isinstance(layer, nn.Linear)]:
        parametrize.register_parametrization(layer, "weight", LowRankUpdate(layer, rank))


def merge_lora(module: nn.Module) -> None:
    """Fold the updates into the weights for good, so that inference does not pay for them."""
    for layer in list(module.modules()):
        if parametrize.is_parametrized(layer, "weight"):
            parametrize.remove_parametrizations(layer, "weight")
