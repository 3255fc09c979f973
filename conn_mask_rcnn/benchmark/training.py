"""The speed of training, with the loader."""

import io
import json
import statistics
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import cycle
from pathlib import Path
from tempfile import mkdtemp

import torch
from detectron2.config import CfgNode
from detectron2.utils.events import EventStorage

from conn_mask_rcnn.benchmark import stock
from conn_mask_rcnn.benchmark.rows import Reading, Row, fastest, ratio, speedup
from conn_mask_rcnn.benchmark.timing import Call, gpu_peak, race
from conn_mask_rcnn.benchmark.workload import Workload
from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.datasets.convert import sources
from conn_mask_rcnn.datasets.loading import list_datasets
from conn_mask_rcnn.datasets.storage import save_dataset
from conn_mask_rcnn.plugin.catalog import register_datasets
from conn_mask_rcnn.plugin.configuration import load_config
from conn_mask_rcnn.training.run import train
from conn_mask_rcnn.training.trainer import Trainer

_NAME = "benchmark"
_DATASET = f"{_NAME}_all"
_IMAGES = 320
_STEPS = 100
_STOCK_STEPS = 3
_INSTANCES_BATCH = 16
_LOADERS = {"from the decoded cache": [], "streamed from files": ["DATALOADER.CACHE_SHARE", "0.0"]}


def instances(work: Workload) -> Iterator[Row]:
    note = f"{_convert_photos(work)}. {stock.weights_note(work, 'mask_rcnn')}"
    own = load_config("zoo/instances")
    batch_size = work.count(_INSTANCES_BATCH)
    # A CUDA graph replays AdamW, and not the recipe's Muon.
    for_gpu = {"SOLVER.OPTIMIZER": "AdamW", "SOLVER.IMS_PER_BATCH": batch_size}
    shared = stock.size_like(own.MODEL.CONNNET.CANVAS) | _data_settings(batch_size)
    tuned = stock.rcnn_config(work, "mask_rcnn", shared)
    defaults = stock.rcnn_config(work, "mask_rcnn", shared | stock.DEFAULT_SETTINGS)
    peers = {"stock": (tuned, False), "stock defaults": (defaults, False)}
    if work.device != "cpu":
        peers["stock with AMP"] = tuned, True
    batches, steps = stock.stock_batches(tuned), 1 if work.quick else _STOCK_STEPS
    calls = {
        label: stock.stock_training(cfg, batches, steps, amp=amp)
        for label, (cfg, amp) in peers.items()
    }
    plain, slowest, *amp = race(calls, work.device, work.rounds, steps * batch_size)
    del calls, batches  # the loader's workers end with it
    for loader, overrides in _LOADERS.items():
        ours = _train(work, "zoo/instances", [*stock.as_words(for_gpu), *overrides])
        name = f"{work.place}, training instances, batch {batch_size}, {loader}"
        yield speedup(name, ours, fastest(plain, *amp), note)
        yield speedup(name, ours, slowest, note=note)


def objects_fast(work: Workload) -> Iterator[Row]:
    note = f"{_convert_photos(work)}."
    for loader, overrides in _LOADERS.items():
        ours = _train(work, "zoo/objects-fast", overrides)
        name = f"{work.place}, training objects-fast, {loader}"
        yield Row(name, 1000 / ours.value, "images/s", ours, note=note)


def mask_heads(work: Workload) -> Iterator[Row]:
    """The trainer's own step, on the same batches for both heads."""
    names = "conn_mask_rcnn", "mask_rcnn"
    note = f"{_convert_photos(work)}. {stock.weights_note(work, *names)}"
    batch_size = work.count(load_config(names[0]).SOLVER.IMS_PER_BATCH)
    settings = _data_settings(batch_size) | {"SOLVER.MAX_ITER": 2, "OUTPUT_DIR": work.scratch}
    calls = {name: _stepping(stock.rcnn_config(work, name, settings)) for name in names}
    with EventStorage():
        ours, peer = race(calls, work.device, 6 * work.rounds, batch_size)
    name = f"{work.place}, training step, connectivity head over stock head"
    yield ratio(name, ours, peer, note)


def _stepping(cfg: CfgNode) -> Call:
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=False)
    # The same two steps recur, so that few shapes are new to cuDNN once the timing starts.
    steps = cycle(enumerate(trainer.data_loader))
    return lambda: trainer.step(*next(steps))


def _convert_photos(work: Workload) -> str:
    """Make the training set, once, and say what is in it."""
    files = work.duts_or_scenes("TR", _IMAGES)
    if _DATASET not in list_datasets():
        conversion = sources.convert_folders(
            files.kind, files.images, files.masks, sources.Options()
        )
        save_dataset(_NAME, conversion.splits)
    register_datasets()
    return str(files)


def _data_settings(batch_size: int) -> dict[str, object]:
    return {
        "DATASETS.TRAIN": (_DATASET,),
        "DATASETS.TRAIN_SHARES": (),
        "DATASETS.VAL": (),
        "DATASETS.TEST": (),
        "SOLVER.IMS_PER_BATCH": batch_size,
    }


def _train(work: Workload, config: str, overrides: list[str]) -> Reading:
    """A whole run of what `connnet train` calls, timed by its own metrics.json."""
    folder = mkdtemp(dir=work.scratch)
    batch_size = work.count(load_config(config).SOLVER.IMS_PER_BATCH)
    settings = _data_settings(batch_size) | {
        "MODEL.DEVICE": work.device,
        "SOLVER.MAX_ITER": work.count(_STEPS),
        "OUTPUT_DIR": folder,
    }
    cfg = load_config(config, [*stock.as_words(settings), *overrides])
    try:
        with gpu_peak(work.device) as peak, redirect_stdout(io.StringIO()):
            train(cfg)
    finally:
        torch.backends.cudnn.benchmark = False  # or the peers would tune every new shape
    seconds = steady_step_seconds(RunFolder(folder).metrics)
    return Reading("connnet train", 1000 * seconds / cfg.SOLVER.IMS_PER_BATCH, "ms/image", peak())


def steady_step_seconds(metrics: Path) -> float:
    """The median of a run's reports but the first, which holds the warm-up."""
    reports = map(json.loads, metrics.read_text().splitlines())
    times = [report["time"] for report in reports if "time" in report]
    return statistics.median(times[1:] or times)
