"""Time and peak memory, of Python calls and of whole commands."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psutil
import torch

from conn_mask_rcnn.benchmark.rows import Reading

Call = Callable[[], object]

_WARMUP_CALLS = 2  # a CUDA graph is captured on the second
_SPIN_SECONDS = 0.25  # OpenMP's idle threads spin for 0.2 s, on the cores of the next contender
_POLL_SECONDS = 0.01


def race(
    calls: Mapping[str, Call],
    device: str,
    rounds: int,
    images: int = 1,
    *,
    warmups: int = _WARMUP_CALLS,
) -> list[Reading]:
    """The median milliseconds for each of a call's `images`, in the order of `calls`.

    The calls take turns, so that a busy machine slows them all alike.
    """
    peaks = {}
    for label, call in calls.items():
        with gpu_peak(device) as peak:
            for _ in range(warmups):
                call()
        peaks[label] = peak()
    turns = [[_seconds(call, device) for call in calls.values()] for _ in range(rounds)]
    return [
        Reading(label, 1000 * statistics.median(seconds) / images, "ms/image", peaks[label])
        for label, seconds in zip(calls, zip(*turns, strict=True), strict=True)
    ]


def _seconds(call: Call, device: str) -> float:
    def now() -> float:
        if device != "cpu":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    if device == "cpu":
        time.sleep(_SPIN_SECONDS)
    start = now()
    call()
    return now() - start


@contextmanager
def gpu_peak(device: str) -> Iterator[Callable[[], int | None]]:
    """Yield a function that tells the most bytes that the block added on the GPU."""
    if device == "cpu":
        yield lambda: None
        return
    before = torch.cuda.memory_allocated(device)
    torch.cuda.reset_peak_memory_stats(device)
    yield lambda: torch.cuda.max_memory_allocated(device) - before


def time_connnet(*arguments: object, **options: Any) -> Reading:
    return time_python("connnet", "-m", "conn_mask_rcnn", *arguments, **options)


def time_python(
    label: str, *arguments: object, repeats: int = 1, environment: Mapping[str, str] | None = None
) -> Reading:
    """The median seconds of a new interpreter from start to exit, and its peak resident memory."""
    command = [sys.executable, *map(str, arguments)]
    seconds, peaks = zip(
        *(_run(command, {**os.environ, **(environment or {})}) for _ in range(repeats)), strict=True
    )
    return Reading(label, statistics.median(seconds), "s", max(peaks))


def _run(command: list[str], environment: dict[str, str]) -> tuple[float, int]:
    # Sampled, because the kernel's own peak for a child starts at the size of its parent.
    sizes = [0]

    def sample(process: Any) -> None:
        with suppress(psutil.Error):
            while process.returncode is None:
                sizes.append(process.memory_info().rss)
                time.sleep(_POLL_SECONDS)

    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        with psutil.Popen(
            command, stdout=log, stderr=subprocess.STDOUT, env=environment
        ) as process:
            threading.Thread(target=sample, args=[process], daemon=True).start()
            process.communicate()
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"exit status {process.returncode}: {log.read()[-1500:]}")
    return seconds, max(sizes)
