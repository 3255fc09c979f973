"""The matte networks as the files that ship, and as a part of an exported model."""

from pathlib import Path

import onnx
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.matting.network import build_matte_networks
from conn_mask_rcnn.matting.steps import SIDE_MULTIPLE, WEIGHTS_FOLDER
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.onnx.tracing import trace

_TENSORS = "networks.safetensors"
_COARSE_SIDE = 1024


class _Step(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tiles: Tensor) -> Tensor:
        """uint8 (N, H, W, 4) RGB and prior, to uint8 (N, H, W) alpha."""
        images, prior = (tiles.permute(0, 3, 1, 2).float() / 255).split(3, dim=1)
        return (self.network(images, prior)[:, 0] * 255 + 0.5).clamp(0, 255).to(torch.uint8)


class WholeMatte(nn.Module):
    """Both networks over a whole photo, since one graph cannot choose its tiles or its levels."""

    def __init__(self) -> None:
        super().__init__()
        self.networks = load_matte_networks()

    def forward(self, image: Tensor, subject: Tensor) -> Tensor:
        """A uint8 (H, W, 3) photo and its subject's bool (H, W) mask, to (H, W) alpha."""
        photos, alpha = image.permute(2, 0, 1)[None].float() / 255, subject[None, None].float()
        height, width = subject.shape
        longest = torch.sym_max(torch.sym_max(height, width), _COARSE_SIDE)
        coarse_size = [(side * _COARSE_SIDE + longest - 1) // longest for side in (height, width)]
        for name, size in (("coarse", coarse_size), ("fine", (height, width))):
            size = [(side + SIDE_MULTIPLE - 1) // SIDE_MULTIPLE * SIDE_MULTIPLE for side in size]
            shown, prior = (resize(each, size, antialias=True) for each in (photos, alpha))
            alpha = self.networks[name](shown, prior.clamp(0, 1)).clamp(0, 1)
        return resize(alpha, (height, width))[0, 0]


def load_matte_networks(folder: Path = WEIGHTS_FOLDER) -> nn.ModuleDict:
    networks = build_matte_networks()
    networks.load_state_dict(load_file(folder / _TENSORS))
    return networks.eval().requires_grad_(False)


def write_matte_networks(networks: nn.ModuleDict, folder: Path = WEIGHTS_FOLDER) -> None:
    """Their tensors, and a graph of each."""
    state = {name: tensor.contiguous() for name, tensor in networks.state_dict().items()}
    write_atomically(folder / _TENSORS, save(state))
    for name, network in load_matte_networks(folder).items():
        write_atomically(folder / f"{name}.onnx", step_graph(network).SerializeToString())


def step_graph(network: nn.Module) -> onnx.ModelProto:
    rows, columns = (SIDE_MULTIPLE * torch.export.Dim(name) for name in ("rows", "columns"))
    example = {"tiles": torch.zeros(2, 128, 160, 4, dtype=torch.uint8)}
    free_axes = {"tiles": {0: "count", 1: rows, 2: columns}}
    # From opset 19 on, ONNX Runtime's average pooling is many times slower.
    return trace(_Step(network), example, free_axes, ["alpha"], opset=18)
