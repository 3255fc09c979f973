"""ONNX Runtime, set up to share a machine."""

import ctypes
import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from onnxruntime import InferenceSession

_SESSIONS: weakref.WeakSet[InferenceSession] = weakref.WeakSet()


def start_session(graph: Path | bytes, threads: int) -> InferenceSession:
    """Several threads may run it at once."""
    options = _options(threads)
    # Idle workers would spin on the cores that other threads and processes need.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # it would keep a plan for every photo size
    session = InferenceSession(graph, options, ["CPUExecutionProvider"])
    _SESSIONS.add(session)
    return session


def bind(graph: bytes, tensors: Mapping[str, np.ndarray], threads: int) -> bytes:
    """The graph with the `tensors` that it left out, and all that follows from them worked out."""
    options = _options(threads)
    values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, tensors.values()))
    if values:
        options.add_external_initializers(list(tensors), values)
    # The higher levels use operators that only this runtime has, some only on this processor.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_prepacking", "1")
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(path := Path(folder, "bound.onnx"))
        InferenceSession(graph, options, ["CPUExecutionProvider"])
        return path.read_bytes()


def _options(threads: int) -> onnxruntime.SessionOptions:
    if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":
        # For Windows, and for a program that has started ONNX Runtime before this package.
        onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return options


def _keep_sessions_forever() -> None:
    """Freeing a session joins its threads. A forked child has none of them, and would hang."""
    for session in _SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_keep_sessions_forever)
