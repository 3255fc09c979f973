"""A whole run, from a config to its scores."""

import hashlib
import json
import logging
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from tabulate import tabulate
from torch import nn

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.checkpoints.zoo import find_weights
from conn_mask_rcnn.config import config_to_values
from conn_mask_rcnn.config.defaults import has_classes
from conn_mask_rcnn.data.classes import merge_classes
from conn_mask_rcnn.data.datasets import Dataset, load_dataset
from conn_mask_rcnn.errors import UserError, printable
from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.inference.devices import choose_device
from conn_mask_rcnn.metrics import instances, maps
from conn_mask_rcnn.networks.build import check_test_augmentation
from conn_mask_rcnn.plugin.evaluators import Scores
from conn_mask_rcnn.plugin.initialization import initialize_model
from conn_mask_rcnn.training.evaluation import score_model
from conn_mask_rcnn.training.trainer import Trainer

logger = logging.getLogger(__name__)

Results = dict[str, Scores]

# A resumed run may change these. Any other change would make it a different run.
_FREE_ON_RESUME = (
    "SOLVER.",
    "TEST.",
    "DATALOADER.",
    "DATASETS.TEST",
    "MODEL.ENCODER.FILE",
    "MODEL.ALLOW_PICKLE",
    "CUDNN_BENCHMARK",
)


def train(cfg: CfgNode, *, resume: bool = False, overwrite: bool = False) -> Results:
    """Train in OUTPUT_DIR, then score DATASETS.TEST. The main process gets the percentages."""
    cfg, folder = settle_config(cfg), RunFolder(cfg.OUTPUT_DIR)
    if not cfg.DATASETS.TRAIN or cfg.SOLVER.MAX_ITER < 1:
        raise UserError("there is nothing to train: set DATASETS.TRAIN and SOLVER.MAX_ITER")
    if overwrite and folder.holds(Path(cfg.MODEL.WEIGHTS)):
        raise UserError(f"--overwrite would remove {cfg.MODEL.WEIGHTS}: set another OUTPUT_DIR")
    datasets = _load_datasets(cfg, "TRAIN")
    _load_datasets(cfg, "TEST")  # now, so that a missing one does not fail the run at its end
    _load_datasets(cfg, "VAL")
    is_main = comm.is_main_process()
    tests = cfg.DATASETS.TEST if cfg.TEST.SAVE_PREDICTIONS else ()
    with (
        folder.claim(resume=resume, overwrite=overwrite, tests=tests) if is_main else nullcontext()
    ):
        comm.synchronize()
        with _logging_to(folder):
            checkpoint = folder.last_checkpoint() if resume else None
            if resume and not checkpoint:
                logger.info("%s has no checkpoint to resume, so this starts afresh", folder.path)
            trainer = _build_trainer(cfg, datasets, checkpoint)
            if is_main:
                folder.write_config(cfg.dump())
                if overwrite:  # only now, so that a mistake in the config costs no earlier run
                    folder.clear()
                # Left from a shorter schedule, it would pass for this one's if the run broke off.
                folder.results.unlink(missing_ok=True)
            trainer.train()
            logger.info("Wrote %s", folder.final_weights)
            return _test(cfg, trainer.model, folder)


def evaluate(cfg: CfgNode, *, resume: bool = False) -> Results:
    """Score MODEL.WEIGHTS on DATASETS.TEST, into a folder of its own under OUTPUT_DIR.

    With `resume` and no MODEL.WEIGHTS, it scores the last checkpoint of OUTPUT_DIR.
    """
    cfg = settle_config(cfg)
    if resume and not cfg.MODEL.WEIGHTS:
        cfg.MODEL.WEIGHTS = str(RunFolder(cfg.OUTPUT_DIR).last_checkpoint() or "")
    if not cfg.MODEL.WEIGHTS:
        raise UserError("there are no weights to evaluate: set MODEL.WEIGHTS")
    if not _load_datasets(cfg, "TEST"):
        raise UserError("there is nothing to evaluate on: set DATASETS.TEST")
    model, _ = initialize_model(cfg, strict=True)
    if not cfg.MODEL.WEIGHTS.endswith((".pkl", ".pth")):
        trained = read_header(find_weights(cfg.MODEL.WEIGHTS)).cfg().DATASETS
        cfg.DATASETS.CLASS_NAMES, cfg.DATASETS.CLASS_IDS = trained.CLASS_NAMES, trained.CLASS_IDS
    # Every run has a model_final, so the name alone would let one model's scores replace another's.
    settings = hashlib.sha256(cfg.dump().encode()).hexdigest()[:8]
    folder = RunFolder(Path(cfg.OUTPUT_DIR) / f"eval_{Path(cfg.MODEL.WEIGHTS).stem}_{settings}")
    is_main = comm.is_main_process()
    with (
        folder.claim(resume=False, overwrite=True) if is_main else nullcontext(),
        _logging_to(folder),
    ):
        _log_device(cfg)
        logger.info("Scoring %s, into %s", cfg.MODEL.WEIGHTS, folder.path)
        if comm.is_main_process():
            folder.write_config(cfg.dump())
        return _test(cfg, model, folder)


def settle_config(cfg: CfgNode) -> CfgNode:
    """A copy with the device chosen, and a norm that trains where nothing is pretrained."""
    cfg = cfg.clone()
    cfg.defrost()
    cfg.MODEL.DEVICE = choose_device(cfg.MODEL.DEVICE)
    if not cfg.MODEL.ENCODER.PRETRAINED:
        cfg.MODEL.BACKBONE.FREEZE_AT = 0
        if cfg.MODEL.RESNETS.NORM == "FrozenBN":
            cfg.MODEL.RESNETS.NORM = "BN"
    check_test_augmentation(cfg)
    if (device := torch.device(cfg.MODEL.DEVICE)).type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)  # pinned memory and streams go to the current one
    torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
    return cfg


def _load_datasets(cfg: CfgNode, role: str) -> list[Dataset]:
    datasets = [load_dataset(name) for name in cfg.DATASETS[role]]
    for dataset in datasets:
        if not dataset.records:
            raise UserError(f"DATASETS.{role}: {dataset.name} has no images")
    return datasets


def _build_trainer(cfg: CfgNode, datasets: list[Dataset], checkpoint: Path | None) -> Trainer:
    _log_device(cfg)
    if has_classes(cfg) and not cfg.DATASETS.CLASS_NAMES:
        classes = merge_classes(datasets)
        cfg.DATASETS.CLASS_NAMES, cfg.DATASETS.CLASS_IDS = tuple(classes), tuple(classes.values())
    model_cfg = cfg
    if checkpoint:
        stored = read_header(checkpoint).config
        cfg.SEED = stored["SEED"] if cfg.SEED < 0 else cfg.SEED
        _check_same_run(checkpoint, stored, config_to_values(cfg))
        model_cfg = cfg.clone()
        model_cfg.MODEL.WEIGHTS = str(checkpoint)
    elif cfg.SEED < 0:
        cfg.SEED = comm.all_gather(secrets.randbelow(2**31))[0]
    torch.manual_seed(cfg.SEED)
    model, earlier_sets = initialize_model(model_cfg, strict=bool(checkpoint))
    trainer = Trainer(cfg, model, datasets, earlier_sets)
    if checkpoint:
        trainer.resume(checkpoint)
    return trainer


def _check_same_run(checkpoint: Path, then: Any, now: Any, key: str = "") -> None:
    if isinstance(then, dict):
        for name in sorted(then.keys() & now.keys()):
            _check_same_run(checkpoint, then[name], now[name], f"{key}.{name}".lstrip("."))
    elif then != now and (not key.startswith(_FREE_ON_RESUME) or key == "SOLVER.OPTIMIZER"):
        raise UserError(f"{checkpoint} is of another run: its {key} is {then}, and not {now}")


def _test(cfg: CfgNode, model: nn.Module, folder: RunFolder) -> Results:
    results = {}
    for name in cfg.DATASETS.TEST:
        predictions = folder.predictions(name) if cfg.TEST.SAVE_PREDICTIONS else None
        if predictions and comm.is_main_process():
            folder.start_predictions(name)
        comm.synchronize()
        results[name] = score_model(cfg, model, [name], predictions)
    if comm.is_main_process():
        for task, protocol in (("saliency", maps.PROTOCOL), ("segm", instances.PROTOCOL)):
            if rows := [{"dataset": n} | s[task] for n, s in results.items() if task in s]:
                table = tabulate(rows, "keys", "github", floatfmt=".2f")
                logger.info("Scores in percent:\n%s\n%s", table, protocol)
        folder.reserve(folder.results)
        write_atomically(folder.results, json.dumps(results, indent=2))
    return results


def _log_device(cfg: CfgNode) -> None:
    device = torch.device(cfg.MODEL.DEVICE)
    on_gpu = device.type == "cuda"
    detail = torch.cuda.get_device_name(device) if on_gpu else f"{torch.get_num_threads()} threads"
    logger.info("Device: %s (%s), processes: %d", device, detail, comm.get_world_size())


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))


@contextmanager
def _logging_to(folder: RunFolder) -> Iterator[None]:
    """Send the main process's log to the console, and to log.txt in `folder`."""
    handlers: list[logging.Handler] = []
    if comm.is_main_process():
        handlers = [
            logging.StreamHandler(sys.stdout),
            logging.FileHandler(folder.log, encoding="utf-8"),
        ]
    loggers = [logging.getLogger(name) for name in ("conn_mask_rcnn", "detectron2.evaluation")]
    for source, handler in product(loggers, handlers):
        handler.setFormatter(_Formatter("[%(asctime)s] %(message)s", "%H:%M:%S"))
        source.setLevel(logging.INFO)
        source.addHandler(handler)
    try:
        yield
    finally:
        for source, handler in product(loggers, handlers):
            source.removeHandler(handler)
            handler.close()
