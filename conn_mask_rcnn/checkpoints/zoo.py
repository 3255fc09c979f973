"""The trained models that ship in the package, and what MODEL.WEIGHTS can name."""

import re
from pathlib import Path
from typing import Any

from conn_mask_rcnn.errors import UserError

# These predict without PyTorch.
SMALL_MODELS = ("objects", "objects-fast", "instances", "instances-fast")
ZOO_NAMES = (*SMALL_MODELS, "conn-mask-rcnn")
ZOO_FOLDER = Path(__file__).with_name("zoo_weights")
# With it, Detectron2's own checkpointer reads a zoo model or a file of ours.
URL_PREFIX = "connnet://"
# Before a timm ResNet's name or file, it is the start of an R-CNN's backbone.
IMAGENET_PREFIX = f"{URL_PREFIX}imagenet/"


def has_trained_weights(cfg: Any) -> bool:
    """Whether MODEL.WEIGHTS holds more than a pretrained backbone."""
    return bool(cfg.MODEL.WEIGHTS) and not cfg.MODEL.WEIGHTS.startswith(IMAGENET_PREFIX)


def is_foreign(weights: str | Path) -> bool:
    """Whether it is one of Detectron2's own files, which carry no config."""
    return str(weights).endswith((".pkl", ".pth")) or str(weights).startswith("catalog://")


def strip_url(weights: str) -> str:
    return re.sub("^connnet:(//)?", "", weights)


def find_weights(model: str | Path) -> Path:
    """The file of a zoo name, or else the file `model`, or the final weights of that run folder."""
    model = strip_url(model) if isinstance(model, str) else model
    is_zoo = isinstance(model, str) and model in ZOO_NAMES
    path = ZOO_FOLDER / f"{model}.safetensors" if is_zoo else Path(model)
    if path.is_dir():
        from conn_mask_rcnn.checkpoints.run_folder import RunFolder  # too slow for `--help`

        ours = RunFolder(path).final_weights
        path = next(filter(Path.exists, (ours, ours.with_suffix(".pth"))), ours)
    if not path.is_file():
        raise UserError(f"{path}: no such weights file. The zoo has {', '.join(ZOO_NAMES)}")
    return path
