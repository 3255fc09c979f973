"""How much a weights file may ask for. Its config is a stranger's until these checks pass."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from fvcore.common.config import CfgNode
from safetensors import safe_open

from conn_mask_rcnn.config.values import flatten
from conn_mask_rcnn.errors import UserError

if TYPE_CHECKING:
    from torch import nn

# Keys that cost time or memory, and that the sizes of the file's tensors do not bound.
LIMITS = {
    "MODEL.CONNNET.CANVAS": 2048,
    "MODEL.INSTANCES.REGIONS": 254,
    "MODEL.INSTANCES.DEPTH": 64,
    "INPUT.MIN_SIZE_TEST": 2048,
    "TEST.AUG.SCALES": 4,
    "TEST.DETECTIONS_PER_IMAGE": 2000,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 10_000,
    "MODEL.ROI_BOX_HEAD.NUM_CONV": 64,
    "MODEL.ROI_BOX_HEAD.NUM_FC": 64,
    "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": 56,
    "MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO": 16,
    "MODEL.ROI_MASK_HEAD.NUM_CONV": 64,
    "MODEL.ROI_MASK_HEAD.POOLER_RESOLUTION": 112,
    "MODEL.ROI_MASK_HEAD.POOLER_SAMPLING_RATIO": 16,
}
MAX_CELLS = 96**2
MAX_MASK_PIXELS = 2**27
_MAX_LIST = 16
_SPARE_PARAMETERS = 50_000_000


def check_limits(cfg: CfgNode, source: object) -> None:
    def refuse(what: str, value: object, limit: int) -> None:
        raise UserError(f"{source}: its {what} is {value!s:.40}, and the limit is {limit:,}")

    values = flatten(cfg)
    for key, limit in LIMITS.items():
        if not _is_within(values.get(key, 0), limit):
            refuse(key, values[key], limit)
    canvas, patch = cfg.MODEL.CONNNET.CANVAS, cfg.MODEL.ENCODER.PATCH
    if patch and (cells := (canvas // patch) ** 2) > MAX_CELLS:
        refuse("number of patches", cells, MAX_CELLS)
    if (pixels := cfg.MODEL.INSTANCES.REGIONS * canvas**2) > MAX_MASK_PIXELS:
        refuse("MODEL.INSTANCES.REGIONS times its canvas's pixels", pixels, MAX_MASK_PIXELS)


def check_size(build: Callable[[], "nn.Module"], *files: Path) -> None:
    """Refuse a model that is far larger than the files that are to fill it, without allocating."""
    import torch

    with torch.device("meta"):
        needed = sum(parameter.numel() for parameter in build().parameters())
    held = _count_values(files[0]) + sum(file.stat().st_size for file in files[1:])
    # A small one is built, so that loading can say which tensors do not fit.
    if needed > held + _SPARE_PARAMETERS:
        raise UserError(
            f"{files[0]}: the weights do not fit: its config asks for {needed:,} parameters, "
            f"and it has about {held:,}"
        )


def _is_within(value: object, limit: int) -> bool:
    numbers = value if isinstance(value, list) else [value]
    are_small = all(isinstance(number, int | float) and number <= limit for number in numbers)
    return are_small and len(numbers) <= _MAX_LIST


def _count_values(path: Path) -> int:
    with safe_open(path, framework="numpy") as file:
        return sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
