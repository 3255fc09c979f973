"""Salient object and salient instance segmentation by pixel connectivity."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conn_mask_rcnn.errors import UserError
    from conn_mask_rcnn.inference import Prediction, Predictor

__all__ = ["Prediction", "Predictor", "UserError"]

# ONNX Runtime reads it as it loads, and would otherwise report on its use and keep a device id.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_HOMES = {"Prediction": "inference", "Predictor": "inference", "UserError": "errors"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `connnet --help` loads no heavy library."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
