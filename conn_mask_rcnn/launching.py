"""The processes that torchrun starts. Importing it does not import torch."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta


def is_launched() -> bool:
    """Whether torchrun started this process."""
    return "LOCAL_RANK" in os.environ


def local_rank() -> int:
    return int(os.environ["LOCAL_RANK"])


@contextmanager
def joined(backend: str, timeout: timedelta | None = None) -> Iterator[None]:
    """This process in a group with the others."""
    from torch import distributed

    distributed.init_process_group(backend, timeout=timeout)
    yield
    # Held until the group is gone. If a gloo thread frees it while Python exits, that aborts.
    farewell = distributed.barrier(async_op=True)
    farewell.wait()
    gc.collect()
    distributed.destroy_process_group()
