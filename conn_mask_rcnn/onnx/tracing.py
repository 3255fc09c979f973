"""A PyTorch module as an ONNX graph."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import onnx
import torch
from torch import Tensor, nn


def trace(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    free_axes: Mapping[str, Mapping[int, object]],
    outputs: Sequence[str],
    *,
    opset: int = 20,
) -> onnx.ModelProto:
    """
    Args:
        inputs: an example of each argument of `forward`, by its name in the graph.
        free_axes: by input, the axes that may have any size, with their names.
        outputs: as many of these names are used as the module has outputs.
    """
    with _quietly(), torch.no_grad():
        program = torch.onnx.export(
            _Positional(module).eval(),
            (tuple(inputs.values()),),
            input_names=list(inputs),
            dynamic_shapes=(tuple(free_axes.get(name, {}) for name in inputs),),
            opset_version=opset,
            verbose=False,
        )
    assert program is not None
    for value, name in zip(program.model.graph.outputs, outputs, strict=False):
        value.name = name
    model = program.model_proto
    model.graph.ClearField("value_info")
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with the paths of this machine
    model.producer_name = "conn_mask_rcnn"
    return model


def leave_out(model: onnx.ModelProto, names: Sequence[str]) -> None:
    """Turn these inputs into weights that `sessions.bind` is to supply."""
    for value in [value for value in model.graph.input if value.name in names]:
        kind = value.type.tensor_type
        weight = model.graph.initializer.add(name=value.name, data_type=kind.elem_type)
        weight.dims.extend(side.dim_value for side in kind.shape.dim)
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="unbound")
        model.graph.input.remove(value)


class _Positional(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: tuple[Tensor, ...]) -> object:
        return self.module(*inputs)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports its inner workings as warnings."""
    # Without a handler of its own, the root logger would gain one that prints.
    before, handler = logging.root.manager.disable, logging.NullHandler()
    logging.disable(logging.WARNING)
    logging.root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)
        logging.disable(before)
