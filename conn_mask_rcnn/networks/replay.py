"""Replaying a function of static shapes as one CUDA graph, which spares the host its launches."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor


class Replay[Result]:
    """Calls `function` plainly at first, then captures it, and from then on replays it.

    Each replay overwrites the tensors that the last one returned.
    """

    def __init__(
        self, function: Callable[..., Result], device: torch.device, warmup_calls: int
    ) -> None:
        self._device = device
        self._function = function
        self._warmup_calls = warmup_calls
        self._stream = torch.cuda.Stream(device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._result: Result

    def __call__(self, *tensors: Tensor) -> Result:
        with torch.cuda.device(self._device):  # a graph is captured on the current one
            return self._run(*tensors)

    def _run(self, *tensors: Tensor) -> Result:
        if self._warmup_calls:
            # Libraries set up their workspaces for each stream, so warm up where the capture runs.
            self._warmup_calls -= 1
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                result = self._function(*tensors)
            torch.cuda.synchronize()
            return result
        if self._graph is None:
            gc.collect()  # freeing an older graph in the middle of a capture would break it
            self._inputs = [tensor.clone() for tensor in tensors]
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._result = self._function(*self._inputs)
        for static, tensor in zip(self._inputs, tensors, strict=True):
            static.copy_(tensor)
        self._graph.replay()
        return self._result
