"""Per-file work on all cores. The image codecs release the GIL, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Beyond this the GIL is the limit, and each thread may hold a large photo.
_MAX_THREADS = 8
_MAX_CHUNK = 16


def core_count() -> int:
    """How many cores this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def thread_count() -> int:
    """How many threads are worth running on them."""
    return min(core_count(), _MAX_THREADS)


def map_in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`, in order, and never more than a few chunks ahead of the consumer."""
    threads = thread_count()
    chunk = max(1, min(_MAX_CHUNK, len(items) // (4 * threads)))
    pending: deque[Future[list[Result]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for start in range(0, len(items), chunk):
            pending.append(pool.submit(list, map(function, items[start : start + chunk])))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
