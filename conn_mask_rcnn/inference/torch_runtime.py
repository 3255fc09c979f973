"""Running a pipeline in PyTorch, on any device."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.networks.folding import fold_constants
from conn_mask_rcnn.networks.pipeline import CoarseMaps, Pipeline
from conn_mask_rcnn.networks.replay import Replay


class TorchRuntime:
    """On a GPU, a fixed-canvas network runs in float16 as a CUDA graph, unless `eager`."""

    def __init__(self, pipeline: Pipeline, device: str, *, eager: bool = False) -> None:
        self._device = torch.device(device)
        self._on_gpu = self._device.type == "cuda"
        self._pipeline = pipeline.to(self._device).eval()
        self._replays: dict[int, Replay[CoarseMaps]] = {}
        self._is_replayed = self._on_gpu and pipeline.sizing.canvas and not eager
        # A CUDA graph has one set of buffers.
        self._lock = threading.Lock() if self._on_gpu else nullcontext()
        if not eager:
            fold_constants(pipeline.network)
        if self._is_replayed:
            pipeline.network.half().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(
        self, photos: Sequence[np.ndarray], mask_threshold: float, score_threshold: float
    ) -> list[Callable[[], Maps]]:
        """Start on uint8 (H, W, 3) photos. Calling a result waits for that photo's maps."""
        with self._lock, torch.inference_mode():
            return self._start(photos, mask_threshold, score_threshold)

    def _start(
        self, photos: Sequence[np.ndarray], mask_threshold: float, score_threshold: float
    ) -> list[Callable[[], Maps]]:
        groups = defaultdict(list)
        for index, photo in enumerate(photos):
            groups[photo.shape].append(index)
        large = [self._upload([photos[index] for index in group]) for group in groups.values()]
        small = [self._pipeline.shrink(stack) for stack in large]
        rows: dict[int, tuple[np.ndarray, ...]] = {}
        coarse_maps = self._predict(small, small[0].new_full((), score_threshold))
        for group, coarse, stack in zip(groups.values(), coarse_maps, large, strict=True):
            fields = self._pipeline.enlarge(coarse, stack.shape[-2:], mask_threshold)
            arrays = [field.to("cpu", non_blocking=self._on_gpu).numpy() for field in fields]
            rows.update(zip(group, zip(*arrays, strict=True), strict=True))
        arrived = torch.cuda.current_stream(self._device).record_event() if self._on_gpu else None
        return [partial(_wait_for, arrived, Maps(*rows[index])) for index in range(len(photos))]

    def _upload(self, photos: list[np.ndarray]) -> Tensor:
        """Photos of one shape as float (N, 3, H, W), sent to a GPU without waiting for it."""
        shape = len(photos), *photos[0].shape
        staged = torch.empty(shape, dtype=torch.uint8, pin_memory=self._on_gpu)
        np.stack(photos, out=staged.numpy())
        pixels = staged.to(self._device, non_blocking=self._on_gpu).permute(0, 3, 1, 2)
        return pixels.to(torch.float32, memory_format=torch.contiguous_format)

    def _predict(self, stacks: list[Tensor], score_threshold: Tensor) -> list[CoarseMaps]:
        if not self._is_replayed:
            return [self._pipeline.predict(stack, score_threshold) for stack in stacks]
        counts = [len(stack) for stack in stacks]
        # One graph for each power of two.
        spare = (1 << (sum(counts) - 1).bit_length()) - sum(counts)
        batch = torch.cat([*stacks, stacks[0][:1].expand(spare, -1, -1, -1)])
        if len(batch) not in self._replays:
            self._replays[len(batch)] = Replay(self._pipeline.predict, self._device, warmup_calls=1)
        whole = self._replays[len(batch)](batch, score_threshold)
        if whole.instances is not None and whole.scores is not None:
            # Worth a wait for the count: enlarging all the slots would cost more than the network.
            is_found = (whole.scores >= score_threshold) & (whole.scores > 0)
            count = max(1, int(is_found.sum(1).max()))
            by_instance = {
                name: getattr(whole, name) for name in ("instances", "scores", "classes")
            }
            whole = whole._replace(
                **{n: f[:, :count] for n, f in by_instance.items() if f is not None}
            )
        ends = list(accumulate(counts, initial=0))
        return [
            CoarseMaps(*(field if field is None else field[start:end] for field in whole))  # type: ignore[arg-type]
            for start, end in pairwise(ends)
        ]


def _wait_for(event: torch.cuda.Event | None, maps: Maps) -> Maps:
    if event is not None:
        event.synchronize()
    return maps
