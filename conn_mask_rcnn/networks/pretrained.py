"""Where an encoder's pretrained weights come from: the Hugging Face hub, or a local file."""

import hashlib
from pathlib import Path

import timm
from fvcore.common.config import CfgNode
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from conn_mask_rcnn.errors import UserError

_HUB_FILE = "model.safetensors"


def pretrained_file(encoder: CfgNode) -> Path:
    """The weights that the MODEL.ENCODER node names, downloaded once if need be."""
    if encoder.FILE:
        if not Path(encoder.FILE).is_file():
            raise UserError(f"{encoder.FILE}: no such file of backbone weights")
        return Path(encoder.FILE)
    try:
        repository = timm.get_pretrained_cfg_value(encoder.NAME, "hf_hub_id")
    except RuntimeError as error:
        raise UserError(f"MODEL.ENCODER.NAME is {encoder.NAME!r}: {error}") from error
    if not repository:
        raise UserError(f"{encoder.NAME} has no weights on the hub: set MODEL.ENCODER.FILE")
    cached = try_to_load_from_cache(repository, _HUB_FILE)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, _HUB_FILE))
    except OSError as error:
        raise UserError(
            f"cannot download {_HUB_FILE} from huggingface.co/{repository}. Copy it to this "
            f"machine and pass it as --backbone, or as MODEL.ENCODER.FILE in training. ({error})"
        ) from error


def fingerprint(path: Path) -> str:
    """The file's SHA-256, as the hub shows it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
