"""Per-file work on all cores. The image codecs release the GIL, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

import loky

# Beyond this the GIL is the limit, and each thread may hold a large photo.
MAX_THREADS = 8
_MAX_CHUNK = 16


def core_count() -> int:
    """How many cores this process may use, by its affinity and a container's quota."""
    return int(loky.cpu_count())


def allowed_threads() -> int:
    """The cores, or fewer if OMP_NUM_THREADS says so."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(core_count(), int(asked)) if asked.isdecimal() and int(asked) else core_count()


def thread_count() -> int:
    """How many threads are worth running on them."""
    return min(allowed_threads(), MAX_THREADS)


def worker_pool(threads: int) -> Executor:
    """With one thread, the caller's own does the work, so that only one core is ever busy."""
    return ThreadPoolExecutor(threads) if threads > 1 else _CallersThread()


class _CallersThread(Executor):
    def submit[Result](
        self, function: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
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
