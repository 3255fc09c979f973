"""Low-rank adaptation (Hu et al.) of a frozen encoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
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


class LoraLinear(nn.Linear):
    """On a CPU it trains without the whole weight's gradient, a third of the layer's work.

    A GPU gains more from having fewer kernels to launch.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        is_adapting = torch.is_grad_enabled() and parametrize.is_parametrized(self)
        if not (is_adapting and inputs.device.type == "cpu"):
            return super().forward(inputs)
        update = self.get_submodule("parametrizations.weight.0")
        with torch.no_grad():
            weight = self.weight
        return _LowRankProduct.apply(inputs, weight, self.bias, update.down, update.up)


class _LowRankProduct(torch.autograd.Function):
    """`F.linear` with a weight that already holds up @ down, and gradients for those two."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor
    ) -> Tensor:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else up.dtype
        inputs, weight, down, up = (tensor.to(dtype) for tensor in (inputs, weight, down, up))
        ctx.save_for_backward(inputs, weight, down, up)
        return F.linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, down, up = ctx.saved_tensors
        rows, gradient = inputs.flatten(0, -2), gradients[0].flatten(0, -2)
        of_inputs = (gradient @ weight).view(inputs.shape) if ctx.needs_input_grad[0] else None
        return of_inputs, None, None, (gradient @ up).T @ rows, ((rows @ down.T).T @ gradient).T


def add_lora(module: nn.Module, rank: int) -> None:
    """Freeze `module`, and give each of its linear layers a trainable update."""
    module.requires_grad_(False)
    for layer in [layer for layer in module.modules() if isinstance(layer, nn.Linear)]:
        if type(layer) is nn.Linear:
            layer.__class__ = LoraLinear
        parametrize.register_parametrization(layer, "weight", LowRankUpdate(layer, rank))


def merge_lora(module: nn.Module) -> None:
    """Fold the updates into the weights for good, so that inference does not pay for them."""
    for layer in list(module.modules()):
        if parametrize.is_parametrized(layer, "weight"):
            parametrize.remove_parametrizations(layer, "weight")
