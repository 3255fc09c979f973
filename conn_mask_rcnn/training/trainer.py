"""The training loop, with its validation and checkpoints."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from detectron2.utils.events import EventStorage
from torch import Tensor, nn

from conn_mask_rcnn.checkpoints.header import Header, read_header
from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.checkpoints.weights import (
    encoder_fingerprint,
    read_optimizer_state,
    stored_state,
    write_weights,
)
from conn_mask_rcnn.config import config_to_values
from conn_mask_rcnn.config.defaults import has_classes
from conn_mask_rcnn.data.classes import records_with_classes, renumbered
from conn_mask_rcnn.data.coco import Record, refuse_only_crowds
from conn_mask_rcnn.data.datasets import Dataset
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.metrics.maps import LOWER_IS_BETTER
from conn_mask_rcnn.plugin.meta_archs import ConnNet, weight_holder
from conn_mask_rcnn.training.evaluation import default_selection_key, score_model, selection_key
from conn_mask_rcnn.training.feed import Order, feed
from conn_mask_rcnn.training.monitor import Monitor, divergence_error
from conn_mask_rcnn.training.samples import Canvases, Sample
from conn_mask_rcnn.training.solver import last_iteration
from conn_mask_rcnn.training.step import TrainingStep

logger = logging.getLogger(__name__)

_REPORT_PERIOD = 20
# Images are kept this much larger than the training size, for the crops that zoom in.
_DECODE_MARGIN = 1.5


class Trainer:
    """Data order, augmentation and rates follow from the seed and the step.

    So a checkpoint needs only the weights, the optimizer's moments and the best score so far.
    """

    def __init__(
        self, cfg: CfgNode, model: nn.Module, datasets: list[Dataset], earlier_sets: list[str]
    ) -> None:
        """`earlier_sets` are the datasets that the model's weights have been trained on."""
        self.cfg = cfg
        self.model = model.train()
        self.samples = _make_samples(cfg, model, datasets)
        batch_size, world = cfg.SOLVER.IMS_PER_BATCH, comm.get_world_size()
        if batch_size < 1 or batch_size % world:
            raise UserError(
                f"SOLVER.IMS_PER_BATCH is {batch_size}: {world} processes cannot share it"
            )
        sizes = [len(dataset.records) for dataset in datasets]
        self.order = Order(sizes, cfg.DATASETS.TRAIN_SHARES, batch_size, cfg.SEED)
        self.data_digest = _digest(datasets)
        self.folder = RunFolder(cfg.OUTPUT_DIR)
        self.step = TrainingStep(cfg, model)
        self.start = 0
        self.stop = last_iteration(cfg)
        self.best_scores: dict[str, float] = {}
        self.select_by = selection_key(cfg, model) if cfg.DATASETS.VAL else ""
        training_sets = list(dict.fromkeys([*earlier_sets, *cfg.DATASETS.TRAIN]))
        self.header = Header(config_to_values(cfg), training_sets, encoder_fingerprint(cfg))

    def resume(self, checkpoint: Path) -> None:
        """Take up the rest of the state of the checkpoint whose weights the model holds."""
        header = read_header(checkpoint)
        progress = header.progress
        self.start, self.best_scores = progress["steps"], progress.get("best_scores", {})
        if progress.get("best_score") is not None:  # releases up to 0.2 kept that one alone
            key = header.cfg().TEST.SELECT_BY or default_selection_key(self.cfg, self.model)
            self.best_scores = {key: abs(progress["best_score"])}
        if progress["data"] != self.data_digest:
            raise UserError(
                f"{checkpoint} was trained on other images or labels than "
                f"{' and '.join(self.cfg.DATASETS.TRAIN)} now has: it has been converted anew"
            )
        if self.start > self.stop:
            raise UserError(f"{checkpoint} is past the {self.stop} iterations that are asked for")
        self.step.solver.load_state(read_optimizer_state(checkpoint))
        logger.info("Resuming %s after iteration %d", checkpoint, self.start)

    def train(self) -> None:
        cfg = self.cfg
        precision = "bfloat16 mixed precision" if self.step.mixed_precision else "float32"
        logger.info("Training for %d iterations in %s", self.stop - self.start, precision)
        batches = self.batches()
        with (
            EventStorage(self.start) as storage,
            closing(Monitor(cfg, self.folder, self.start, self.stop)) as monitor,
        ):
            for step, canvases in enumerate(batches, self.start):
                storage.iter = step
                try:
                    monitor.add(self.step(step, canvases))
                except FloatingPointError as error:  # Detectron2's proposals notice it first
                    raise divergence_error(cfg, step) from error
                self._after_step(step, canvases, monitor)
        self._save(self.folder.final_weights, self.stop - 1)

    def batches(self) -> Iterator[Canvases]:
        """This process's part of each remaining step's images."""
        cfg, rank, world = self.cfg, comm.get_rank(), comm.get_world_size()
        indices = np.array([self.order(step) for step in range(self.start, self.stop)], np.int64)
        longest = max(max(s.record["height"], s.record["width"]) for s in self.samples)
        return feed(
            self.samples,
            indices.reshape(-1, cfg.SOLVER.IMS_PER_BATCH)[:, rank::world],
            min(longest, round(_DECODE_MARGIN * self.step.augmentation.size)),
            torch.device(cfg.MODEL.DEVICE),
            cfg.DATALOADER.CACHE_SHARE,
        )

    def _after_step(self, step: int, canvases: Canvases, monitor: Monitor) -> None:
        def is_due(period: int) -> bool:
            return step + 1 == self.stop or (period > 0 and (step + 1) % period == 0)

        validates = bool(self.cfg.DATASETS.VAL) and is_due(self.cfg.TEST.EVAL_PERIOD)
        saves = is_due(self.cfg.SOLVER.CHECKPOINT_PERIOD)
        if not (validates or saves or is_due(_REPORT_PERIOD)):
            return
        monitor.report(step)
        if validates:
            monitor.record(self._validate(step))
        if validates or saves:
            monitor.picture(self.model, self.step.augmentation(canvases), step)
        monitor.flush()
        if saves:
            path = self.folder.checkpoint_path(step)
            self._save(path, step, self.step.solver.state())
            if comm.is_main_process():
                self.folder.mark_last(path)

    def _validate(self, step: int) -> dict[str, float]:
        tasks = score_model(self.cfg, self.model, self.cfg.DATASETS.VAL)
        if not comm.is_main_process():
            return {}
        scores = {key: value for task in tasks.values() for key, value in task.items()}
        key, sign = self.select_by, -1 if self.select_by in LOWER_IS_BETTER else 1
        score = sign * scores[key]
        logger.info("Validation: %s", "  ".join(f"{k}: {v:.2f}" for k, v in scores.items()))
        if key not in self.best_scores or score > sign * self.best_scores[key]:
            self.best_scores = scores
            self._save(self.folder.best_weights, step)
        return {f"val/{name}": value for name, value in (scores | {"score": score}).items()}

    def _save(
        self, path: Path, step: int, optimizer_state: dict[str, Tensor] | None = None
    ) -> None:
        if not comm.is_main_process():
            return
        state = stored_state(weight_holder(self.model), whole=not self.header.encoder_fingerprint)
        if not all(tensor.isfinite().all() for tensor in state.values()):
            raise divergence_error(self.cfg, step)
        progress = {"steps": step + 1, "best_scores": self.best_scores, "data": self.data_digest}
        header = self.header if optimizer_state is None else replace(self.header, progress=progress)
        self.folder.reserve(path)
        write_weights(path, state, header, optimizer_state)


def _digest(datasets: list[Dataset]) -> str:
    """Of the photos' names and their labels, wherever the folders now lie."""
    records = (record for dataset in datasets for record in dataset.records)
    content = [(Path(record["file_name"]).name, record["annotations"]) for record in records]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _make_samples(cfg: CfgNode, model: nn.Module, datasets: list[Dataset]) -> list[Sample]:
    has_instances = any(dataset.kind == "instances" for dataset in datasets)
    samples = []
    for dataset in datasets:
        splits = dataset.kind == "binary" and not isinstance(model, ConnNet)
        min_area = cfg.DATASETS.MIN_COMPONENT_AREA if splits else None
        records = _fit_classes(cfg, dataset)
        if not isinstance(model, ConnNet):
            refuse_only_crowds(records, dataset.name)
        samples += [Sample(record, min_area, splits and has_instances) for record in records]
    return samples


def _fit_classes(cfg: CfgNode, dataset: Dataset) -> list[Record]:
    if not has_classes(cfg):
        return renumbered(dataset.records)
    names, count = cfg.DATASETS.CLASS_NAMES, cfg.MODEL.ROI_HEADS.NUM_CLASSES
    if len(names) > count:
        raise UserError(
            f"DATASETS.TRAIN has {len(names)} categories ({', '.join(names):.200}), but "
            f"MODEL.ROI_HEADS.NUM_CLASSES is {count}"
        )
    return records_with_classes(dataset, names)
