"""Where an encoder's pretrained weights come from: the Hugging Face hub, or a local file.

Importing it does not import torch.
"""

from pathlib import Path
from typing import NamedTuple

from fvcore.common.config import CfgNode

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.ownership import digest_of

_HUB_FILE = "model.safetensors"


class _Pin(NamedTuple):
    repository: str
    revision: str
    digest: str


# The backbones of the zoo. Its files are updates to exactly these weights.
_PINS = {
    "vit_small_patch14_dinov2.lvd142m": _Pin(
        "timm/vit_small_patch14_dinov2.lvd142m",
        "4610ca143709d58a633b6397a74412c2c3842454",
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    ),
    "vit_base_patch14_dinov2.lvd142m": _Pin(
        "timm/vit_base_patch14_dinov2.lvd142m",
        "4685c99dabffe5affac90bd99dbffd25801ae58d",
        "55cbb5d887b336d430e649c277b85a1429e724871f9d02ac16203235886d8c7b",
    ),
}


def pretrained_file(encoder: CfgNode, *, trusted: bool = True) -> Path:
    """The weights that the MODEL.ENCODER node names, downloaded once if need be.

    Unless the node is `trusted`, only a backbone of the zoo is downloaded.
    """
    from huggingface_hub import try_to_load_from_cache

    if encoder.FILE:
        if not Path(encoder.FILE).is_file():
            raise UserError(f"{encoder.FILE}: no such file of backbone weights")
        return Path(encoder.FILE)
    pin = _PINS.get(encoder.NAME)
    repository, revision = pin[:2] if pin else (_repository_of(encoder.NAME), None)
    cached = try_to_load_from_cache(repository, _HUB_FILE, revision=revision)
    if isinstance(cached, str) and (not pin or digest_of(Path(cached)) == pin.digest):
        return Path(cached)
    if not (trusted or pin):
        raise UserError(
            f"these weights need the backbone {encoder.NAME}, which is not on this machine. If "
            f"you want it, run `hf download {repository} {_HUB_FILE}`, or pass a copy as --backbone"
        )
    return _download(repository, revision, is_damaged=isinstance(cached, str))


def _repository_of(name: str) -> str:
    import timm

    try:
        repository = timm.get_pretrained_cfg_value(name, "hf_hub_id")
    except RuntimeError as error:
        raise UserError(f"MODEL.ENCODER.NAME is {name!r}: {error}") from error
    if not repository:
        raise UserError(f"{name} has no weights on the hub: set MODEL.ENCODER.FILE")
    return str(repository)


def _download(repository: str, revision: str | None, *, is_damaged: bool) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(
            hf_hub_download(repository, _HUB_FILE, revision=revision, force_download=is_damaged)
        )
    except Exception as error:  # the hub's client lets through those of its HTTP and Xet libraries
        raise UserError(
            f"cannot download {_HUB_FILE} from huggingface.co/{repository}. Try again, or copy it "
            "to this machine and pass it as --backbone, or as MODEL.ENCODER.FILE in training. "
            f"({type(error).__name__}: {error!s:.300})"
        ) from error
