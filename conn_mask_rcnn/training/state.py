"""A trainer's state in a weights file, and taking it up again."""

import io
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.optim import Optimizer

from conn_mask_rcnn.checkpoints.header import Header
from conn_mask_rcnn.config.values import differences
from conn_mask_rcnn.errors import UserError

# A resumed run may change these. Any other change would make it a different run.
_FREE_ON_RESUME = ("SOLVER", "TEST", "DATALOADER", "DATASETS.TEST", "CUDNN_BENCHMARK", "VIS_PERIOD")
# What is no tensor, such as a hook's state, lies under this name as the bytes of `torch.save`.
_OTHER = "other"


def check_same_run(checkpoint: Path, header: Header, cfg: CfgNode) -> None:
    stored = header.cfg()
    changes = differences(stored, cfg, _FREE_ON_RESUME)
    if (optimizer := stored["SOLVER"]["OPTIMIZER"]) != cfg.SOLVER.OPTIMIZER:
        changes["SOLVER.OPTIMIZER"] = optimizer, cfg.SOLVER.OPTIMIZER
    for key, (then, now) in changes.items():
        raise UserError(f"{checkpoint} is of another run: its {key} is {then}, and not {now}")


def pack_state(model: nn.Module, optimizer: Optimizer, hooks: dict[str, Any]) -> dict[str, Tensor]:
    """The optimizer's state, by each parameter's place in the model, and that of the hooks."""
    values = {
        f"{index}/{key}": value
        for index, parameter in enumerate(_trainable(model))
        for key, value in optimizer.state.get(parameter, {}).items()
    }
    tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
    other = {name: value for name, value in values.items() if name not in tensors}
    if other or hooks:
        torch.save([other, hooks], content := io.BytesIO())
        tensors[_OTHER] = torch.frombuffer(bytearray(content.getvalue()), dtype=torch.uint8)
    return tensors


def unpack_state(
    state: dict[str, Tensor], model: nn.Module, optimizer: Optimizer
) -> dict[str, Any]:
    """Load what `pack_state` gave into the optimizer, and return the hooks' part."""
    other, hooks = {}, {}
    if _OTHER in state:
        content = io.BytesIO(state.pop(_OTHER).numpy().tobytes())
        other, hooks = torch.load(content, weights_only=True)
    parameters = _trainable(model)
    for name, value in (state | other).items():
        index, key = name.split("/", 1)
        parameter = parameters[int(index)]
        if isinstance(value, Tensor):
            # Fused kernels walk memory in order, so a moment needs its parameter's layout.
            like = parameter if value.shape == parameter.shape else value
            stays = key == "step" and not optimizer.defaults.get("fused")
            value = torch.empty_like(like, device="cpu" if stays else parameter.device).copy_(value)
        optimizer.state[parameter][key] = value
    return hooks


def _trainable(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]
