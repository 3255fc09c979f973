"""What a weights file says about itself. Reading it does not import torch."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fvcore.common.config import CfgNode
from safetensors import SafetensorError, safe_open

from conn_mask_rcnn.config import config_from_values
from conn_mask_rcnn.errors import UserError

FORMAT_VERSION = 1
_METADATA_KEY = "conn_mask_rcnn"


@dataclass(frozen=True)
class Header:
    config: dict[str, Any]
    # With those of the weights that the training started from.
    training_sets: list[str]
    # The SHA-256 of the frozen encoder's weights, which the file leaves out. "" if it is whole.
    encoder_fingerprint: str = ""
    # What resuming needs besides tensors. Empty in final weights.
    progress: dict[str, Any] = field(default_factory=dict)

    def cfg(self) -> CfgNode:
        return config_from_values(self.config)

    def to_metadata(self) -> dict[str, str]:
        return {_METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION} | asdict(self))}


def read_header(path: Path) -> Header:
    if path.stat().st_size == 0:
        raise UserError(f"{path}: the weights file is empty")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise UserError(f"{path}: not a whole .safetensors file ({error})") from error
    try:
        values = json.loads(metadata[_METADATA_KEY])
        version = values.pop("format_version")
        header = Header(**values) if version == FORMAT_VERSION else None
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{path}: it carries no config, so `connnet train` did not write it"
        ) from error
    if header is None:
        raise UserError(f"{path}: its format version is {version}. Upgrade conn_mask_rcnn")
    return header
