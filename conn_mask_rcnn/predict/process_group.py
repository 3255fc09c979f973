"""Sharing a job among the processes of torchrun. Only the first keeps the folder's record."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from conn_mask_rcnn.inference.devices import choose_device
from conn_mask_rcnn.launching import is_launched, joined, local_rank

# One process may wait for another's long video.
_PATIENCE = timedelta(days=7)


class ProcessGroup:
    """A process on its own."""

    rank, size = 0, 1

    def device(self, requested: str) -> str:
        return requested

    def deal(self, items: list[Any] | None = None) -> list[Any] | None:
        """This process's share of the first one's items. None from the first dismisses them all."""
        return items

    def collect(self, results: Iterable[Any]) -> Iterable[Any]:
        """Everyone's results for the first process, and nothing for the others."""
        return results


class _TorchrunGroup(ProcessGroup):
    def __init__(self) -> None:
        from torch import distributed

        self._group = distributed
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def device(self, requested: str) -> str:
        """Each process of a machine takes the next of its GPUs."""
        import torch

        if (device := choose_device(requested)) != "cuda":
            return device
        torch.cuda.set_device(index := local_rank() % torch.cuda.device_count())
        return f"cuda:{index}"

    def deal(self, items: list[Any] | None = None) -> list[Any] | None:
        shares = [None if items is None else items[rank :: self.size] for rank in range(self.size)]
        own: list[Any] = [None]
        self._group.scatter_object_list(own, None if self.rank else shares)
        return own[0]

    def collect(self, results: Iterable[Any]) -> Iterable[Any]:
        shares: list[Any] = [()] * self.size
        self._group.gather_object(list(results), None if self.rank else shares)
        return [result for share in shares for result in share]


@contextmanager
def join_group() -> Iterator[ProcessGroup]:
    if not is_launched():
        yield ProcessGroup()
        return
    with joined("gloo", _PATIENCE):
        yield _TorchrunGroup()
