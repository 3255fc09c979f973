"""The shipped configs and weights, as `detectron2.model_zoo` gives Detectron2's own."""

import filecmp

from detectron2.config import CfgNode
from torch import nn

from conn_mask_rcnn import config
from conn_mask_rcnn.checkpoints.zoo import URL_PREFIX, ZOO_NAMES
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.plugin.configuration import load_config
from conn_mask_rcnn.plugin.initialization import initialize_model


def get_config_file(config_path: str) -> str:
    """The file of a name such as "zoo/instances" or "conn_mask_rcnn.yaml"."""
    return str(config.get_config_file(config_path))


def get_checkpoint_url(config_path: str) -> str:
    """What MODEL.WEIGHTS calls that config's trained weights."""
    for name in ZOO_NAMES:
        # By content, since an installed package has its own copy of a clone's configs.
        if filecmp.cmp(get_config_file(config_path), get_config_file(f"zoo/{name}"), shallow=False):
            return URL_PREFIX + name
    trained = ", ".join(f"zoo/{name}" for name in ZOO_NAMES)
    raise UserError(f"{config_path} has no trained weights. These have: {trained}")


def get_config(config_path: str, trained: bool = False) -> CfgNode:
    """Unless `trained`, the model starts as it does in training, from its pretrained encoder."""
    return load_config(
        config_path, ["MODEL.WEIGHTS", get_checkpoint_url(config_path)] if trained else []
    )


def get(config_path: str, trained: bool = False, device: str | None = None) -> nn.Module:
    """The model with its weights. As in Detectron2, it is in training mode."""
    cfg = get_config(config_path, trained)
    cfg.MODEL.DEVICE = device or cfg.MODEL.DEVICE
    return initialize_model(cfg, strict=trained)
