"""The groups of rows, and running them so that one that fails loses no other."""

import gc
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module

from conn_mask_rcnn.benchmark.groups import GROUPS
from conn_mask_rcnn.benchmark.report import Report
from conn_mask_rcnn.benchmark.rows import NotMeasured, Row
from conn_mask_rcnn.benchmark.workload import Workload
from conn_mask_rcnn.datasets.storage import datasets_under

_OPTIONAL_PACKAGES = ("detectron2", "py_sod_metrics", "pymatting", "skimage")


def run_groups(
    names: Sequence[str], work: Workload, report: Report, command: str, *, force_cpu: bool = False
) -> list[str]:
    """Measure, save and print each group. Returns the names of those that failed.

    With `force_cpu`, the GPU's groups run on the CPU, as a rehearsal.
    """
    failed = []
    for name in names:
        start, rows = time.perf_counter(), []
        try:
            for row in _measure(name, work, force_cpu):
                rows.append(row)
        except Exception as error:
            is_optional = isinstance(error, ImportError) and error.name in _OPTIONAL_PACKAGES
            reason = str(error)
            if not (is_optional or isinstance(error, NotMeasured)):
                traceback.print_exc()
                failed.append(name)
                reason = f"Failed: {type(error).__name__}: {reason[-200:]}"
            rows.append(Row(f"{name}: {GROUPS[name].summary}", note=reason))
        gc.collect()  # frees the group's models and CUDA graphs
        table = report.add(name, rows, command)
        print(f"{name} ({time.perf_counter() - start:.0f} s)\n{table}\n", flush=True)
    return failed


def _measure(name: str, work: Workload, force_cpu: bool) -> Iterator[Row]:
    wants_gpu = name.startswith("gpu-")
    if wants_gpu and work.device == "cpu" and not force_cpu:
        raise NotMeasured("It needs a GPU.")
    module, function = GROUPS[name].function.split(".")
    measure = getattr(import_module(f"{__package__}.{module}"), function)
    with (
        nullcontext()
        if GROUPS[name].reads_users_sets
        else datasets_under(work.scratch / "datasets")
    ):
        yield from measure(work if wants_gpu else replace(work, device="cpu"))
