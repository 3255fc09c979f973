"""Running a model on the CPU from a cached ONNX export, which needs no import of torch."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from platformdirs import user_cache_path

from conn_mask_rcnn.data.parallel import thread_count
from conn_mask_rcnn.inference.prediction import Maps

_PACKAGE = Path(__file__).parents[1]
_GRAPH_SOURCES = (
    "connectivity/*.py",
    "networks/*.py",
    "inference/export.py",
    "inference/quantization.py",
)


def integer_weight_bits() -> int:
    """8 where this processor's integer products cannot overflow (VNNI), and else 7."""
    features = map(cv2.getHardwareFeatureName, filter(cv2.checkHardwareSupport, range(256)))
    return 8 if {"AVX512VNNI", "AVX_VNNI"}.intersection(features) else 7


def cached_export_path(weights: Path) -> Path:
    """Where the export of these weights belongs. A change to them or to the code moves it."""
    digest = hashlib.sha256(weights.read_bytes())
    digest.update(bytes([integer_weight_bits()]))  # machines may share a home folder
    for source in sorted(path for pattern in _GRAPH_SOURCES for path in _PACKAGE.glob(pattern)):
        digest.update(source.read_bytes())
    return user_cache_path("conn_mask_rcnn") / f"{weights.stem}-{digest.hexdigest()[:20]}.onnx"


class OnnxRuntime:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        # Idle workers would spin on the cores that decode and write the photos.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # it would keep a plan for every photo size
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def __call__(
        self, photos: Sequence[np.ndarray], mask_threshold: float, score_threshold: float
    ) -> list[Callable[[], Maps]]:
        thresholds = np.array([mask_threshold, score_threshold], np.float32)
        return [
            partial(Maps, *self._session.run(None, {"image": photo, "thresholds": thresholds}))
            for photo in photos
        ]
