"""Writing a model's weights in one step, and loading them strictly."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from fvcore.common.config import CfgNode
from safetensors.torch import load_file, save
from torch import Tensor, nn

from conn_mask_rcnn.checkpoints.header import Header, read_header
from conn_mask_rcnn.config import config_to_values, merge_overrides
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.networks.build import NETWORKS, Network, build_network
from conn_mask_rcnn.networks.lora import merge_lora
from conn_mask_rcnn.networks.pretrained import fingerprint, pretrained_file

_OPTIMIZER_PREFIX = "optimizer/"


def encoder_fingerprint(cfg: CfgNode) -> str:
    """The fingerprint of the pretrained weights that training leaves as they are, or ""."""
    encoder = cfg.MODEL.ENCODER
    is_frozen = cfg.MODEL.META_ARCHITECTURE in NETWORKS and encoder.LORA_RANK and encoder.PRETRAINED
    return fingerprint(pretrained_file(encoder)) if is_frozen else ""


def stored_state(module: nn.Module, *, whole: bool) -> dict[str, Tensor]:
    """The module's state. Unless `whole`, without its frozen parameters."""
    frozen = {name for name, parameter in module.named_parameters() if not parameter.requires_grad}
    return {name: t for name, t in module.state_dict().items() if whole or name not in frozen}


def write_weights(
    path: Path,
    state: Mapping[str, Tensor],
    header: Header,
    optimizer_state: Mapping[str, Tensor] | None = None,
) -> None:
    extra = {_OPTIMIZER_PREFIX + name: tensor for name, tensor in (optimizer_state or {}).items()}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in {**state, **extra}.items()}
    write_atomically(path, save(tensors, header.to_metadata()))


def read_state(path: Path) -> dict[str, Tensor]:
    return {
        name: t for name, t in load_file(path).items() if not name.startswith(_OPTIMIZER_PREFIX)
    }


def read_optimizer_state(path: Path) -> dict[str, Tensor]:
    return {
        name.removeprefix(_OPTIMIZER_PREFIX): tensor.clone()
        for name, tensor in load_file(path).items()
        if name.startswith(_OPTIMIZER_PREFIX)
    }


def load_state(
    module: nn.Module,
    state: Mapping[str, Tensor],
    source: str | Path,
    *,
    whole: bool = True,
    may_lack: tuple[str, ...] = (),
) -> list[str]:
    """Load `state`, or raise an error that says why it does not fit.

    Args:
        whole: whether `state` should hold the frozen parameters too.
        may_lack: for starting a training, the prefixes of the names that need not be in `state`.
            Names that the module lacks are then passed over.

    Returns:
        The names that kept their initial values.
    """
    wanted = stored_state(module, whole=whole)
    fitting = {n: t for n, t in state.items() if n in wanted and t.shape == wanted[n].shape}
    lacking = [name for name in wanted if name not in fitting]
    problems = [
        f"{name} is {tuple(state[name].shape)}, not {tuple(wanted[name].shape)}"
        if name in state
        else f"{name} is missing"
        for name in lacking
        if not name.startswith(may_lack)
    ]
    if not may_lack:
        problems += [f"{name} is not in the model" for name in state if name not in wanted]
    problems += [f"{name} is not finite" for name, t in fitting.items() if not t.isfinite().all()]
    if problems:
        more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise UserError(f"{source}: the weights do not fit: {'; '.join(problems[:3])}{more}")
    module.load_state_dict(fitting, strict=False)
    return lacking


def check_encoder(path: Path, header: Header, cfg: CfgNode) -> None:
    """Refuse to put a file's low-rank updates on other weights than they were trained on."""
    then, now = header.encoder_fingerprint, encoder_fingerprint(cfg)
    if bool(then) != bool(now):
        trained = header.cfg().MODEL.ENCODER
        raise UserError(
            f"{path} is of another kind of model: it was trained with MODEL.ENCODER.NAME "
            f"{trained.NAME}, PRETRAINED {trained.PRETRAINED} and LORA_RANK {trained.LORA_RANK}"
        )
    if then != now:
        raise UserError(
            f"{path} was trained on frozen {header.cfg().MODEL.ENCODER.NAME} weights with SHA-256 "
            f"{then}, and {cfg.MODEL.ENCODER.FILE or 'this backbone'} differs"
        )


def load_network(path: Path, cfg: CfgNode) -> Network:
    """The network of a weights file, ready for inference. `cfg` is its header's, maybe adjusted."""
    header = read_header(path)
    check_encoder(path, header, cfg)
    with torch.random.fork_rng(devices=[]):  # initialising must not move the caller's seed
        network = build_network(cfg, pretrained=False)
    load_state(network, read_state(path), path, whole=not header.encoder_fingerprint)
    merge_lora(network)
    return network.eval().requires_grad_(False)


def shrink_weights(source: Path, target: Path, overrides: Sequence[str] = ()) -> None:
    """Copy a weights file in float16 and without a trainer's state, as the zoo's are stored.

    `overrides` are KEY VALUE pairs for the config that the copy carries.
    """
    header = read_header(source)
    cfg = header.cfg()
    merge_overrides(cfg, overrides)
    largest = torch.finfo(torch.float16).max
    state = {
        name: t.half() if t.is_floating_point() and t.dim() > 1 and t.abs().max() < largest else t
        for name, t in read_state(source).items()
    }
    write_weights(target, state, replace(header, config=config_to_values(cfg), progress={}))
