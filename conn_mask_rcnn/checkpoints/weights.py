"""Writing a model's weights in one step, and loading them strictly."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from fvcore.common.config import CfgNode
from safetensors.torch import load_file, save
from torch import Tensor, nn

from conn_mask_rcnn.checkpoints.header import OPTIMIZER_PREFIX, Header, misfit, read_header
from conn_mask_rcnn.checkpoints.limits import check_size
from conn_mask_rcnn.config import config_to_values, kind_of, merge_overrides
from conn_mask_rcnn.config.kinds import DETAIL_BACKBONE
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.networks.build import Network, build_network
from conn_mask_rcnn.networks.lora import merge_lora
from conn_mask_rcnn.networks.pretrained import pretrained_file
from conn_mask_rcnn.ownership import digest_of


def has_frozen_encoder(cfg: CfgNode) -> bool:
    """Whether training leaves the pretrained weights as they are, and a file leaves them out."""
    encoder = cfg.MODEL.ENCODER
    can_freeze = kind_of(cfg).is_network or cfg.MODEL.BACKBONE.NAME == DETAIL_BACKBONE
    return can_freeze and encoder.LORA_RANK > 0 and encoder.PRETRAINED


def encoder_fingerprint(cfg: CfgNode) -> str:
    """The SHA-256 of a frozen encoder's pretrained weights, or ""."""
    return digest_of(pretrained_file(cfg.MODEL.ENCODER)) if has_frozen_encoder(cfg) else ""


def stored_state(module: nn.Module, *, whole: bool) -> dict[str, Tensor]:
    """The module's state. Unless `whole`, without its frozen parameters."""
    return {
        name: tensor.detach()
        for name, tensor in module.state_dict(keep_vars=True).items()
        if whole or tensor.requires_grad or not isinstance(tensor, nn.Parameter)
    }


def write_weights(
    path: Path,
    state: Mapping[str, Tensor],
    header: Header,
    optimizer_state: Mapping[str, Tensor] | None = None,
) -> None:
    extra = {OPTIMIZER_PREFIX + name: tensor for name, tensor in (optimizer_state or {}).items()}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in {**state, **extra}.items()}
    write_atomically(path, save(tensors, header.to_metadata()))


def read_state(path: Path) -> dict[str, Tensor]:
    return {name: t for name, t in load_file(path).items() if not name.startswith(OPTIMIZER_PREFIX)}


def read_optimizer_state(path: Path) -> dict[str, Tensor]:
    return {
        name.removeprefix(OPTIMIZER_PREFIX): tensor.clone()
        for name, tensor in load_file(path).items()
        if name.startswith(OPTIMIZER_PREFIX)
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
            Names that the module lacks are then passed over, unless they are further blocks of
            a part that it needs.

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
    needed = {_without_numbers(name) for name in wanted if not name.startswith(may_lack)}
    problems += [
        f"{name} is not in the model"
        for name in state
        if name not in wanted and (not may_lack or _without_numbers(name) in needed)
    ]
    problems += [f"{name} is not finite" for name, t in fitting.items() if not t.isfinite().all()]
    if problems:
        raise misfit(source, problems)
    module.load_state_dict(fitting, strict=False)
    return lacking


def _without_numbers(name: str) -> str:
    """The same for a layer in each block of a stage."""
    return re.sub(r"\.\d+\.", "..", name)


def check_fit(
    path: Path, header: Header, cfg: CfgNode, build: Callable[[], nn.Module] | None
) -> None:
    """Refuse a weights file before its model downloads or allocates anything that it should not.

    `build` makes that model without pretrained weights, if the file is to fill all of it.
    """
    if bool(header.encoder_fingerprint) != has_frozen_encoder(cfg):
        trained = header.cfg().MODEL.ENCODER
        raise UserError(
            f"{path} is of another kind of model: it was trained with MODEL.ENCODER.NAME "
            f"{trained.NAME}, PRETRAINED {trained.PRETRAINED} and LORA_RANK {trained.LORA_RANK}"
        )
    files = [path]
    if header.encoder_fingerprint:
        files.append(pretrained_file(cfg.MODEL.ENCODER, trusted=build is None))
        header.check_backbone(*files)
    if build:
        check_size(build, *files)


def without_pretraining(cfg: CfgNode) -> CfgNode:
    """A copy whose model has the same shapes, and reads no weights."""
    cfg = cfg.clone()
    cfg.defrost()
    cfg.MODEL.ENCODER.PRETRAINED = False
    return cfg


def load_network(path: Path, cfg: CfgNode, *, merged: bool = True) -> Network:
    """The network of a weights file, ready for inference. `cfg` is its header's, maybe adjusted.

    Unless `merged`, low-rank updates stay apart, under the names that the file has for them.
    """
    header = read_header(path)
    check_fit(path, header, cfg, partial(build_network, without_pretraining(cfg)))
    with torch.random.fork_rng(devices=[]):  # initialising must not move the caller's seed
        network = build_network(cfg, pretrained=False)
    load_state(network, read_state(path), path, whole=not header.encoder_fingerprint)
    if merged:
        merge_lora(network)
    return network.eval().requires_grad_(False)


def shrink_weights(
    source: Path,
    target: Path,
    overrides: Sequence[str] = (),
    blend: tuple[Path, float] | None = None,
) -> None:
    """Copy a weights file in float16 and without a trainer's state, as the zoo's are stored.

    Args:
        overrides: KEY VALUE pairs for the config that the copy carries.
        blend: the weights that `source` was fine-tuned from, and the share of the change to keep.
            Part of the way keeps most of a short run's lesson, and little of its noise.
    """
    header = read_header(source)
    cfg = header.cfg()
    merge_overrides(cfg, overrides)
    state = read_state(source)
    if blend:
        start, share = read_state(blend[0]), blend[1]
        state |= {
            n: start[n].float().lerp(t, share) for n, t in state.items() if t.is_floating_point()
        }
    largest = torch.finfo(torch.float16).max
    state = {
        name: t.half() if t.is_floating_point() and t.dim() > 1 and t.abs().max() < largest else t
        for name, t in state.items()
    }
    write_weights(target, state, replace(header, config=config_to_values(cfg), progress={}))
