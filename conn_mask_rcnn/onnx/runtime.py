"""Running a model on the CPU from a cached ONNX graph, which needs no torch."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.onnx.cache import cached_export
from conn_mask_rcnn.onnx.sessions import bind, start_session
from conn_mask_rcnn.onnx.shipped_graphs import ShippedGraph
from conn_mask_rcnn.registries import network_sources


def integer_weight_bits() -> int:
    """8 where this processor's integer products cannot overflow (VNNI), and else 7."""
    features = [cv2.getHardwareFeatureName(n) for n in range(256) if cv2.checkHardwareSupport(n)]
    return 8 if {"AVX512VNNI", "AVX_VNNI"}.intersection(features) else 7


def graph_of(model: Model, threads: int = 1) -> Path | bytes:
    """The model's graph for this processor, from the cache if it is there."""
    options, shipped = model.cfg.MODEL, ShippedGraph.find(model.cfg)
    bits = integer_weight_bits() if options.INT8 else 32

    def export() -> bytes:
        if shipped:
            return bind(shipped.file.read_bytes(), shipped.tensors_for(model, bits), threads)
        from conn_mask_rcnn.onnx.export import export_for_predictor

        return bind(export_for_predictor(model.build_pipeline(), weight_bits=bits), {}, threads)

    parts = options.META_ARCHITECTURE, options.CONNNET.DECODER, options.INSTANCES.HEAD
    sources = [shipped.file] if shipped else [f for p in parts for f in network_sources.get(p, ())]
    # The bits are in the recipe, since machines may share a home folder.
    return cached_export(model.weights.stem, f"{model.digest} {bits}", export, sources)


class OnnxRuntime:
    def __init__(self, graph: Path | bytes, threads: int) -> None:
        self._session = start_session(graph, threads)

    def __call__(
        self, photos: Sequence[np.ndarray], mask_threshold: float, score_threshold: float
    ) -> list[Callable[[], Maps]]:
        thresholds = np.array([mask_threshold, score_threshold], np.float32)
        inputs = ({"image": photo, "thresholds": thresholds} for photo in photos)
        return [partial(Maps, *self._session.run(None, each)) for each in inputs]
