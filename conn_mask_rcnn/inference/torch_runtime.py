"""Running a pipeline in PyTorch, on any device."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from conn_mask_rcnn.inference.prediction import Prediction
from conn_mask_rcnn.networks.pipeline import Pipeline
from conn_mask_rcnn.networks.replay import Replay
from conn_mask_rcnn.networks.structures import Logits


class TorchRuntime:
    """On a GPU, a fixed-canvas network runs in float16 as a CUDA graph, unless `eager`."""

    def __init__(self, pipeline: Pipeline, device: str, *, eager: bool = False) -> None:
        self._device = torch.device(device)
        self._pipeline = pipeline.to(self._device).eval()
        self._replays: dict[int, Replay[Logits]] = {}
        self._is_replayed = self._device.type == "cuda" and pipeline.sizing.canvas and not eager
        if self._is_replayed:
            # Autocast would otherwise convert these weights on every call.
            for layer in pipeline.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                    layer.to(torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def __call__(
        self, photos: Sequence[np.ndarray], mask_threshold: float, score_threshold: float
    ) -> list[Prediction]:
        """Photos are uint8 (H, W, 3). Those of one size are processed together."""
        groups = defaultdict(list)
        for index, photo in enumerate(photos):
            groups[photo.shape].append(index)
        large = [self._upload([photos[index] for index in group]) for group in groups.values()]
        small = [self._pipeline.shrink(stack) for stack in large]
        predictions: dict[int, Prediction] = {}
        stacks = zip(groups.values(), self._infer(small), small, large, strict=True)
        for group, logits, inputs, full in stacks:
            finished = self._finish(logits, inputs, full, mask_threshold, score_threshold)
            predictions.update(zip(group, finished, strict=True))
        return [predictions[index] for index in range(len(photos))]

    def _upload(self, photos: list[np.ndarray]) -> Tensor:
        return stack_on_device(photos, self._device).permute(0, 3, 1, 2).float()

    def _infer(self, stacks: list[Tensor]) -> list[Logits]:
        if not self._is_replayed:
            return [self._pipeline.network(stack) for stack in stacks]
        counts = [len(stack) for stack in stacks]
        # One graph for each power of two.
        spare = (1 << (sum(counts) - 1).bit_length()) - sum(counts)
        batch = torch.cat([*stacks, stacks[0][:1].expand(spare, -1, -1, -1)])
        with torch.cuda.device(self._device):
            if len(batch) not in self._replays:
                self._replays[len(batch)] = Replay(self._in_half_precision, warmup_calls=1)
            logits = self._replays[len(batch)](batch)
        fields = [field.split([*counts, spare])[:-1] for field in logits if field is not None]
        return [Logits(*stack) for stack in zip(*fields, strict=True)]

    def _in_half_precision(self, batch: Tensor) -> Logits:
        with torch.autocast("cuda", torch.float16, cache_enabled=False):
            return self._pipeline.network(batch)

    def _finish(
        self,
        logits: Logits,
        small: Tensor,
        photos: Tensor,
        mask_threshold: float,
        score_threshold: float,
    ) -> list[Prediction]:
        saliency = self._pipeline.saliency(logits, small, photos)
        fields = [list(_to_numpy(maps)) for maps in (saliency, saliency > mask_threshold)]
        if logits.instances is not None:
            slots = self._pipeline.instances(logits, small, photos, mask_threshold, score_threshold)
            found = _to_numpy(slots.found)
            ends = found.sum(1).cumsum()[:-1]
            fields.append(np.split(_to_numpy(slots.masks[slots.found]), ends))
            fields += [np.split(_to_numpy(f)[found], ends) for f in (slots.scores, slots.boxes)]
        return [Prediction(*arrays) for arrays in zip(*fields, strict=True)]


def stack_on_device(arrays: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Arrays of one shape as one tensor, sent to a GPU without waiting for it."""
    first = torch.from_numpy(arrays[0])
    shape = (len(arrays), *first.shape)
    staged = torch.empty(shape, dtype=first.dtype, pin_memory=device.type == "cuda")
    np.stack(arrays, out=staged.numpy())
    return staged.to(device, non_blocking=device.type == "cuda")


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()
