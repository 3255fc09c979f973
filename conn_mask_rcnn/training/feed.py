"""Which images each step trains on, and getting them to the device."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np
import psutil
import torch
from torch.utils.data import DataLoader, default_collate

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.training.samples import Canvases, Sample, decode_sample

logger = logging.getLogger(__name__)

_CACHE_FILL_BATCH = 16


class Order:
    """The sample indices of a step, as a function of the step alone: resuming needs no state."""

    def __init__(
        self, set_sizes: Sequence[int], shares: Sequence[float], batch_size: int, seed: int
    ) -> None:
        """Each set gets its share of every batch. Without shares, the sets are pooled."""
        if not shares:
            set_sizes, shares = [sum(set_sizes)], [1.0]
        if len(shares) != len(set_sizes):
            raise UserError(
                "DATASETS.TRAIN_SHARES needs one share for each of DATASETS.TRAIN, or ()"
            )
        bounds = np.rint(np.cumsum([0, *shares]) / sum(shares) * batch_size).astype(int)
        self._counts = np.diff(bounds).tolist()
        if min(self._counts) < 1:
            raise UserError(
                f"DATASETS.TRAIN_SHARES leaves a set no image in a batch of {batch_size}"
            )
        self._set_sizes = set_sizes
        self._starts = np.cumsum([0, *set_sizes]).tolist()
        self._seed = seed

    def __call__(self, step: int) -> list[int]:
        indices = []
        for index, (size, count) in enumerate(zip(self._set_sizes, self._counts, strict=True)):
            for position in range(step * count, (step + 1) * count):
                epoch, place = divmod(position, size)
                indices.append(
                    self._starts[index] + _shuffled(size, self._seed, index, epoch)[place]
                )
        return indices


@lru_cache(maxsize=16)
def _shuffled(size: int, *seed: int) -> list[int]:
    return np.random.default_rng(seed).permutation(size).tolist()


def feed(
    samples: Sequence[Sample],
    batches: np.ndarray,
    side: int,
    device: torch.device,
    cache_share: float,
    workers: int,
) -> Iterator[Canvases]:
    """The canvases of each row of the (steps, batch) sample indices, on `device`.

    They come from a cache of all the samples if it fits and pays, and else straight from the files.
    """
    if device.type == "cuda":
        free = torch.cuda.mem_get_info(device)[0]
    else:
        free = psutil.virtual_memory().available
    needed = len(samples) * side * side * 4
    if needed > cache_share * free or batches.size < 2 * len(samples):
        logger.info("Streaming %d training images from their files", len(samples))
        in_order = [samples[index] for index in batches.ravel().tolist()]
        yield from _stream(in_order, batches.shape[1], side, device, workers)
        return
    logger.info("Caching %d training images on %s: %.1f GB", len(samples), device, needed / 1e9)
    cache = _decode_all(samples, side, device, workers)
    for indices in torch.from_numpy(batches).to(device):
        yield Canvases(*(field[indices] for field in cache))


def _decode_all(
    samples: Sequence[Sample], side: int, device: torch.device, workers: int
) -> Canvases:
    cache: list[torch.Tensor] = []
    for number, chunk in enumerate(_stream(samples, _CACHE_FILL_BATCH, side, device, workers)):
        cache = cache or [field.new_empty(len(samples), *field.shape[1:]) for field in chunk]
        for field, rows in zip(cache, chunk, strict=True):
            field[number * _CACHE_FILL_BATCH :][: len(rows)] = rows
    return Canvases(*cache)


def _stream(
    samples: Sequence[Sample], batch_size: int, side: int, device: torch.device, workers: int
) -> Iterator[Canvases]:
    on_gpu = device.type == "cuda"
    loader: Iterable[Canvases | UserError] = DataLoader(
        samples,  # type: ignore[arg-type]
        batch_size,
        collate_fn=partial(_decode_batch, side=side),
        num_workers=workers,
        pin_memory=on_gpu,
        generator=torch.Generator(),  # or it would draw from the seed of training
    )
    for batch in loader:
        if isinstance(batch, UserError):
            raise batch
        yield Canvases(*(field.to(device, non_blocking=on_gpu) for field in batch))


def _decode_batch(samples: list[Sample], side: int) -> Canvases | UserError:
    try:
        rows = [tuple(map(torch.from_numpy, decode_sample(sample, side))) for sample in samples]
    except UserError as error:
        return error  # raised in a worker, it would arrive buried in a traceback
    return Canvases(*default_collate(rows))
