"""Whole configs: Detectron2's keys and the project's."""

from collections.abc import Sequence
from pathlib import Path

from detectron2.config import CfgNode, get_cfg

from conn_mask_rcnn.checkpoints.header import Header
from conn_mask_rcnn.config import (
    add_connectivity_config,
    config_to_values,
    merge_file,
    merge_overrides,
)


def load_config(file_or_name: str | Path, overrides: Sequence[str] = ()) -> CfgNode:
    """A YAML file or a shipped config's name, with KEY VALUE overrides. It runs no code."""
    cfg = _defaults()
    merge_file(cfg, file_or_name)
    merge_overrides(cfg, overrides)
    return cfg


def restore_config(header: Header) -> CfgNode:
    """The config that a weights file carries, whichever version of Detectron2 wrote it."""
    cfg = _defaults()
    cfg.set_new_allowed(True)
    cfg.merge_from_other_cfg(CfgNode(config_to_values(header.cfg())))
    cfg.set_new_allowed(False)
    cfg.MODEL.ALLOW_PICKLE = False  # that is for the user to say, and not for a file
    return cfg


def _defaults() -> CfgNode:
    cfg = get_cfg()
    add_connectivity_config(cfg)
    cfg.MODEL.DEVICE = "auto"
    return cfg
