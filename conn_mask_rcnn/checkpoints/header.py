"""What a weights file says about itself. Reading it does not import torch."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fvcore.common.config import CfgNode
from safetensors import SafetensorError, safe_open

from conn_mask_rcnn.checkpoints.limits import check_limits
from conn_mask_rcnn.config import config_from_values
from conn_mask_rcnn.config.values import migrated
from conn_mask_rcnn.documents import parse_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.ownership import digest_of

FORMAT_VERSION = 1
# Before the names of the tensors that only resuming needs.
OPTIMIZER_PREFIX = "optimizer/"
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
        cfg = config_from_values(migrated(self.config))
        # Files of release 0.2 and before may hold a path of the machine that trained them.
        if not Path(cfg.MODEL.ENCODER.FILE).is_file():
            cfg.MODEL.ENCODER.FILE = ""
        return cfg

    def check_backbone(self, path: Path, backbone: Path) -> None:
        """Refuse to put the low-rank updates in `path` on other weights than they were made for."""
        if digest_of(backbone) != self.encoder_fingerprint:
            raise UserError(
                f"{path} was trained on frozen {self.cfg().MODEL.ENCODER.NAME} weights with "
                f"SHA-256 {self.encoder_fingerprint}, and {backbone} differs. Pass those weights "
                "as --backbone, or as MODEL.ENCODER.FILE in training"
            )

    def to_metadata(self) -> dict[str, str]:
        values = asdict(self)
        # Where the run and its inputs lay is no part of the model, and may be private.
        model = values["config"].get("MODEL", {})
        for node, key in (
            (values["config"], "OUTPUT_DIR"),
            (model, "WEIGHTS"),
            (model, "DEVICE"),
            (model, "ALLOW_PICKLE"),
            (model.get("ENCODER", {}), "FILE"),
        ):
            node.pop(key, None)
        return {_METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION} | values)}


def misfit(source: str | Path, problems: list[str]) -> UserError:
    more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
    return UserError(f"{source}: the weights do not fit: {'; '.join(problems[:3])}{more}")


def read_header(path: Path) -> Header:
    if path.suffix.lower() == ".onnx":
        raise UserError(
            f"{path}: an ONNX export is for running with ONNX Runtime in your own program. "
            "Give the .safetensors file or the zoo name that it was exported from"
        )
    if path.stat().st_size == 0:
        raise UserError(f"{path}: the weights file is empty")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise UserError(f"{path}: not a whole .safetensors file ({error})") from error
    try:
        values = parse_json(metadata[_METADATA_KEY], path)
        version = values.pop("format_version")
        if version != FORMAT_VERSION:
            raise UserError(f"{path}: its format version is {version}. Upgrade conn_mask_rcnn")
        header = Header(**values)
        cfg = header.cfg()
    except UserError:
        raise
    except (
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        AssertionError,
        RecursionError,
    ) as error:
        raise UserError(
            f"{path}: it carries no config that can be read, so `connnet train` did not write it"
        ) from error
    check_limits(cfg, path)
    return header
