"""Running a model on the CPU from a cached ONNX export, which needs no import of torch."""

import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from conn_mask_rcnn.data.parallel import thread_count
from conn_mask_rcnn.inference.cache import cached_export
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.inference.prediction import Maps

_SESSIONS: weakref.WeakSet[onnxruntime.InferenceSession] = weakref.WeakSet()


def _keep_sessions_forever() -> None:
    """Freeing a session joins its threads. A forked child has none of them, and would hang."""
    for session in _SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_keep_sessions_forever)


def integer_weight_bits() -> int:
    """8 where this processor's integer products cannot overflow (VNNI), and else 7."""
    features = map(cv2.getHardwareFeatureName, filter(cv2.checkHardwareSupport, range(256)))
    return 8 if {"AVX512VNNI", "AVX_VNNI"}.intersection(features) else 7


def graph_of(model: Model) -> Path | bytes:
    """The model's export for this processor, from the cache if it is there."""
    bits = integer_weight_bits() if model.cfg.MODEL.INT8 else 32

    def export() -> bytes:
        from conn_mask_rcnn.inference.export import export_for_predictor

        return export_for_predictor(model.build_pipeline(), weight_bits=bits)

    # The bits are in the recipe, since machines may share a home folder.
    return cached_export(model.weights.stem, f"{model.digest} {bits}", export)


class OnnxRuntime:
    def __init__(self, graph: Path | bytes) -> None:
        if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
            # For Windows, and for a program that has started ONNX Runtime before this package.
            onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        # Idle workers would spin on the cores that decode and write the photos.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # it would keep a plan for every photo size
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        _SESSIONS.add(self._session)

    def __call__(
        self,
        photos: Sequence[np.ndarray],
        mask_threshold: float,
        score_threshold: float,
        frees_memory: bool = False,
    ) -> list[Callable[[], Maps]]:
        thresholds = np.array([mask_threshold, score_threshold], np.float32)
        options = onnxruntime.RunOptions()
        if frees_memory:
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        inputs = ({"image": photo, "thresholds": thresholds} for photo in photos)
        return [partial(Maps, *self._session.run(None, each, options)) for each in inputs]
