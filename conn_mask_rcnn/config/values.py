"""Configs as plain values: by dotted key, compared, and brought up from earlier releases."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

# Where a run lies and what it runs on. They never make it another run.
PLACE_KEYS = (
    "OUTPUT_DIR",
    "MODEL.DEVICE",
    "MODEL.ENCODER.FILE",
    "MODEL.ALLOW_PICKLE",
    "DATALOADER.NUM_WORKERS",
)


def config_to_values(cfg: Mapping[str, Any]) -> dict[str, Any]:
    """The nested values as a weights file gives them back: plain dicts, and lists for tuples."""
    return json.loads(json.dumps(cfg))


def flatten(node: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """As {"SOLVER.BASE_LR": value, ...}, with lists for tuples."""
    flat: dict[str, Any] = {}
    for key, value in node.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = json.loads(json.dumps(value))
    return flat


def set_key(node: Any, key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for section in sections:
        node = node[section]
    node[name] = value


def is_under(key: str, sections: Iterable[str]) -> bool:
    """Whether a dotted key is one of `sections`, or lies in one."""
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def differences(
    then: Mapping[str, Any], now: Mapping[str, Any], ignoring: Iterable[str] = ()
) -> dict[str, tuple[Any, Any]]:
    """Both values of each key that two configs share and disagree on, but for PLACE_KEYS."""
    before, after, free = flatten(then), flatten(now), (*PLACE_KEYS, *ignoring)
    shared = sorted(key for key in before.keys() & after.keys() if not is_under(key, free))
    return {key: (before[key], after[key]) for key in shared if before[key] != after[key]}


def is_full_dump(values: Mapping[str, Any]) -> bool:
    """Whether a program wrote out every key. Nobody writes this section by hand."""
    return "GLOBAL" in values


def _predates_true_keys(values: Mapping[str, Any]) -> bool:
    """Whether release 0.2 or before wrote it, which gave some keys meanings of its own."""
    solver = values.get("SOLVER", {})
    return is_full_dump(values) and "STAGES" in solver and "MAX_GRAD_NORM" not in solver


def migrated(values: dict[str, Any]) -> dict[str, Any]:
    """A stored config that says in today's keys what it meant when it was written."""
    if not _predates_true_keys(values):
        return values
    values = deepcopy(values)
    model, solver, test = values["MODEL"], values["SOLVER"], values["TEST"]
    clipping = solver["CLIP_GRADIENTS"]
    is_whole = clipping["ENABLED"] and clipping["CLIP_TYPE"] != "value"
    solver["MAX_GRAD_NORM"] = clipping["CLIP_VALUE"] if is_whole else 0.0
    if is_whole or not clipping["ENABLED"]:
        clipping |= {"ENABLED": False, "CLIP_TYPE": "value", "CLIP_VALUE": 1.0, "NORM_TYPE": 2.0}
    solver |= {
        "WARMUP_ITERS": min(solver["WARMUP_ITERS"], solver["MAX_ITER"] // 4),
        "WARMUP_METHOD": "linear",
        "BIAS_LR_FACTOR": 1.0,
        "WEIGHT_DECAY_BIAS": solver["WEIGHT_DECAY_NORM"],
        "REFERENCE_WORLD_SIZE": 0,
    }
    values["DATALOADER"] |= {"BATCHED": True, "FILTER_EMPTY_ANNOTATIONS": False}
    if model["ROI_HEADS"]["NAME"] == "ConnROIHeads":
        model["ROI_MASK_HEAD"]["NAME"] = "ConnectivityMaskHead"
    if model["META_ARCHITECTURE"] == "ConnInstanceNet":
        test["DETECTIONS_PER_IMAGE"] = max(100, model["INSTANCES"]["REGIONS"])
    return values
