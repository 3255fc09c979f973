"""Whole configs: Detectron2's keys and the project's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode, get_cfg

from conn_mask_rcnn.config import add_connectivity_config, merge_file, merge_overrides


def load_config(file_or_name: str | Path, overrides: Sequence[str] = ()) -> CfgNode:
    """A YAML file or a shipped config's name, with KEY VALUE overrides. It runs no code."""
    cfg = _defaults()
    merge_file(cfg, file_or_name)
    merge_overrides(cfg, overrides)
    return cfg


def restore_config(values: dict[str, Any]) -> CfgNode:
    """The config that a weights file carries, whichever version of Detectron2 wrote it."""
    cfg = _defaults()
    cfg.set_new_allowed(True)
    cfg.merge_from_other_cfg(CfgNode(values))
    cfg.set_new_allowed(False)
    return cfg


def _defaults() -> CfgNode:
    cfg = get_cfg()
    add_connectivity_config(cfg)
    cfg.MODEL.DEVICE = "auto"
    return cfg
