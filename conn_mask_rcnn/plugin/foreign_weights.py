"""Reading weights that are not in this project's format: Detectron2's, and timm's ResNets."""

import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import torch
from detectron2.checkpoint.c2_model_loading import align_and_update_state_dicts
from detectron2.config import CfgNode
from detectron2.utils.file_io import PathManager
from timm.models import load_state_dict
from torch import Tensor, nn

from conn_mask_rcnn.checkpoints.zoo import IMAGENET_PREFIX
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.pretrained import pretrained_file

_TIMM_TO_DETECTRON2 = (
    (r"^(conv1|bn1)\.", r"stem.\1."),
    (r"^layer(\d)", lambda match: f"res{int(match[1]) + 1}"),
    (r"bn(\d)\.", r"conv\1.norm."),
    (r"downsample\.0\.", "shortcut."),
    (r"downsample\.1\.", "shortcut.norm."),
)


def imagenet_source(url: str) -> dict[str, str]:
    """The keys of MODEL.ENCODER for the timm ResNet, or the file of one, that the URL ends in."""
    source = url.removeprefix(IMAGENET_PREFIX)
    is_file = Path(source).is_file() or "/" in source or source.endswith(".safetensors")
    return {"FILE": source} if is_file else {"NAME": source, "FILE": ""}


def read_imagenet_resnet(url: str) -> dict[str, Tensor]:
    """The ResNet of an `imagenet_source`, under Detectron2's short names."""
    path = pretrained_file(CfgNode({"NAME": url} | imagenet_source(url)))
    resnet = {}
    for name, tensor in load_state_dict(str(path)).items():
        for pattern, replacement in _TIMM_TO_DETECTRON2:
            name = re.sub(pattern, replacement, name)
        if not name.startswith("fc."):
            resnet[name] = tensor
    return resnet


def at_home(resnet: dict[str, Tensor]) -> dict[str, Tensor]:
    """A ResNet's tensors under each of the names that an R-CNN may have for them."""
    homes = ("backbone.", "backbone.bottom_up.", "roi_heads.")
    return {home + name: tensor for home in homes for name, tensor in resnet.items()}


def read_detectron2_file(source: str, model: nn.Module, *, allow_pickle: bool) -> dict[str, Tensor]:
    is_pickle = source.endswith(".pkl") or source.startswith("catalog://")
    if is_pickle and not allow_pickle:
        raise UserError(
            f"{source} is a pickle, which can run code. "
            "If you trust it, set MODEL.ALLOW_PICKLE True"
        )
    try:
        with PathManager.open(source, "rb") as file:
            if zipfile.is_zipfile(file):  # torch.save wrote it, whatever its name
                is_pickle = False
            file.seek(0)
            if is_pickle:
                content = pickle.load(file, encoding="latin1")
            else:
                content = torch.load(file, map_location="cpu", weights_only=not allow_pickle)
    except (pickle.UnpicklingError, EOFError, RuntimeError) as error:
        if allow_pickle:
            raise UserError(f"{source}: it is empty or damaged ({error!s:.200})") from error
        raise UserError(
            f"{source}: it is empty, damaged, or holds more than tensors. For the last, if you "
            "trust it, set MODEL.ALLOW_PICKLE True"
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{source}: it holds a {type(content).__name__}, not named weights")
    is_caffe2 = is_pickle and "__author__" not in content
    arrays = content.get("model") or content.get("blobs") or content
    state = {
        name.removeprefix("module."): torch.as_tensor(array)
        for name, array in arrays.items()
        if isinstance(array, Tensor | np.ndarray) and not name.endswith("_momentum")
    }
    if is_caffe2 or content.get("matching_heuristics"):
        state = align_and_update_state_dicts(model.state_dict(), state, c2_conversion=is_caffe2)
        # What found no place keeps its short name, and would pass unseen.
        return at_home({n: t for n, t in state.items() if n.startswith("res")}) | state
    return state
