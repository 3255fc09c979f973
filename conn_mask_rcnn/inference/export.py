"""A pipeline as one ONNX graph, with its pre- and post-processing inside."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.inference.prediction import Prediction
from conn_mask_rcnn.networks.instance_net import InstanceNet
from conn_mask_rcnn.networks.pipeline import Pipeline


class _OnePhoto(nn.Module):
    def __init__(self, pipeline: Pipeline, thresholds: tuple[float, float] | None) -> None:
        super().__init__()
        self.pipeline = pipeline
        self.thresholds = thresholds

    def forward(self, image: Tensor, thresholds: Tensor | None = None) -> tuple[Tensor, ...]:
        """uint8 (H, W, 3) RGB to the fields of `Prediction`."""
        mask_threshold, score_threshold = (
            torch.tensor(self.thresholds) if thresholds is None else thresholds
        )
        photos = image.permute(2, 0, 1).unsqueeze(0).float()
        small = self.pipeline.shrink(photos)
        logits = self.pipeline.network(small)
        saliency = self.pipeline.saliency(logits, small, photos)[0]
        maps = saliency, saliency > mask_threshold
        if logits.instances is None:
            return maps
        slots = self.pipeline.instances(logits, small, photos, mask_threshold, score_threshold)
        found = slots.found[0].nonzero().squeeze(1)
        return *maps, *(field[0].index_select(0, found) for field in slots[:3])


def export_onnx(
    pipeline: Pipeline, path: Path, thresholds: tuple[float, float] | None, *, int8: bool = False
) -> None:
    """Write a graph from "image" to outputs that are named as the fields of `Prediction`.

    Args:
        thresholds: for masks and for scores. None makes them a second input, "thresholds".
        int8: quantise the linear layers of the encoder.
    """
    inputs = {"image": torch.zeros(300, 400, 3, dtype=torch.uint8)}
    shapes: dict[str, dict[int, str]] = {"image": {0: "height", 1: "width"}}
    if thresholds is None:
        inputs["thresholds"], shapes["thresholds"] = torch.zeros(2), {}
    outputs = [field.name for field in fields(Prediction)]
    with _quietly(), tempfile.TemporaryDirectory() as folder:
        program = torch.onnx.export(
            _OnePhoto(pipeline, thresholds).eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs if isinstance(pipeline.network, InstanceNet) else outputs[:2],
            dynamic_shapes=shapes,
            opset_version=20,
            verbose=False,
        )
        assert program is not None
        model = program.model_proto
        linear_layers = [node.name for node in model.graph.node if _is_in_encoder(node)]
        for node in model.graph.node:
            node.ClearField("metadata_props")  # stack traces, with the paths of this machine
        if int8:
            quantized = Path(folder) / "int8.onnx"
            quantize_dynamic(
                model,
                quantized,
                op_types_to_quantize=["MatMul"],
                nodes_to_quantize=linear_layers,
                per_channel=True,
                reduce_range=True,  # 8-bit weights overflow on processors without VNNI
            )
            model = onnx.load(quantized)
    write_atomically(path, model.SerializeToString())


def _is_in_encoder(node: onnx.NodeProto) -> bool:
    return any(
        entry.key == "namespace" and ".encoder" in entry.value for entry in node.metadata_props
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantiser report their inner workings as warnings."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
