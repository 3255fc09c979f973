"""The hooks that the trainer has by default."""

import logging
import math
import time
from datetime import timedelta
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm
from detectron2.utils.events import EventWriter
from torch import Tensor, distributed

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.metrics.maps import LOWER_IS_BETTER
from conn_mask_rcnn.plugin.batches import swap_channels
from conn_mask_rcnn.plugin.evaluators import saliency_of
from conn_mask_rcnn.training.evaluation import choose_selection_key
from conn_mask_rcnn.training.samples import Canvases

logger = logging.getLogger(__name__)

_REPORT_PERIOD = 20
_PICTURED_IMAGES = 4


def divergence_error(cfg: CfgNode, step: int) -> UserError:
    return UserError(
        f"the loss diverged by iteration {step}, and nothing was saved after that. Lower "
        f"SOLVER.BASE_LR (it is {cfg.SOLVER.BASE_LR}), raise SOLVER.WARMUP_ITERS, or set "
        "SOLVER.MAX_GRAD_NORM"
    )


class TrainerHook(HookBase):
    """A hook that is written for `Trainer`, and needs no losses on the host at every step."""

    trainer: Any

    def is_due(self, *periods: int) -> bool:
        """After the last step, and after every multiple of a period that is above 0."""
        done = self.trainer.iter + 1
        return done == self.trainer.max_iter or any(p > 0 and done % p == 0 for p in periods)

    def is_milestone(self) -> bool:
        """Whether this step ends in a validation or a checkpoint."""
        cfg = self.trainer.cfg
        return self.is_due(cfg.TEST.EVAL_PERIOD, cfg.SOLVER.CHECKPOINT_PERIOD)


class ReportLosses(TrainerHook):
    """Sums the losses on the device, so that only a report waits for it."""

    def before_train(self) -> None:
        self._sums: dict[str, Tensor] = {}
        self._steps = 0

    def before_step(self) -> None:
        if not self._steps:  # so that validating and saving do not count as training
            self._since = time.perf_counter()

    def after_step(self) -> None:
        losses = self.trainer.losses
        self._sums = {name: self._sums.get(name, 0) + loss for name, loss in losses.items()}
        self._steps += 1
        if self.is_due(_REPORT_PERIOD) or self.is_milestone():
            self._report()
            self.before_train()

    def _report(self) -> None:
        """Log the means since the last report. Every process raises if any has diverged."""
        trainer, sums = self.trainer, torch.stack(list(self._sums.values()))
        if comm.get_world_size() > 1:
            distributed.all_reduce(sums)
        means = (sums / (self._steps * comm.get_world_size())).tolist()
        if not math.isfinite(sum(means)):
            raise divergence_error(trainer.cfg, trainer.iter)
        seconds = (time.perf_counter() - self._since) / self._steps
        losses = {"total_loss": sum(means)} | dict(zip(self._sums, means, strict=True))
        rate = max(float(group["lr"]) for group in trainer.optimizer.param_groups)
        eta = seconds * (trainer.max_iter - trainer.iter - 1)
        logger.info(
            "iter %d/%d  eta: %s  %s  lr: %.2e  %.1f images/s",
            trainer.iter + 1,
            trainer.max_iter,
            timedelta(seconds=round(eta)),
            "  ".join(f"{name}: {value:.4f}" for name, value in losses.items()),
            rate,
            trainer.cfg.SOLVER.IMS_PER_BATCH / seconds,
        )
        progress = {"lr": rate, "time": seconds, "eta_seconds": eta}
        trainer.storage.put_scalars(**losses, **progress, smoothing_hint=False)


class StepScheduler(TrainerHook):
    def after_step(self) -> None:
        if self.trainer.iter + 1 < self.trainer.max_iter:
            self.trainer.scheduler.step()


class Validate(TrainerHook):
    """Scores DATASETS.VAL and keeps the best model. Without any, it logs DATASETS.TEST's scores."""

    def after_step(self) -> None:
        trainer, cfg = self.trainer, self.trainer.cfg
        if not self.is_due(cfg.TEST.EVAL_PERIOD):
            return
        if cfg.DATASETS.VAL:
            if scores := trainer.score(cfg.DATASETS.VAL):
                self._log("Validation", "val", scores | {"score": self._keep_if_best(scores)})
        elif trainer.iter + 1 < trainer.max_iter:  # the end of the run scores them anyway
            for name in cfg.DATASETS.TEST:
                self._log(name, name, trainer.score([name]))

    def _keep_if_best(self, scores: dict[str, float]) -> float:
        """Returns the score that chooses, signed so that higher is better."""
        trainer = self.trainer
        key = choose_selection_key(trainer.cfg, list(scores))
        sign = -1 if key in LOWER_IS_BETTER else 1
        if key not in trainer.best_scores or sign * scores[key] > sign * trainer.best_scores[key]:
            trainer.best_scores = scores
            trainer.save(trainer.folder.best_weights)
        return sign * scores[key]

    def _log(self, title: str, prefix: str, scores: dict[str, float]) -> None:
        shown = (f"{key}: {value:.2f}" for key, value in scores.items() if key != "score")
        logger.info("%s: %s", title, "  ".join(shown))
        named = {f"{prefix}/{key}": value for key, value in scores.items()}
        self.trainer.storage.put_scalars(**named, smoothing_hint=False)


class ShowPredictions(TrainerHook):
    """Shows TensorBoard some training images, their truth and the model's answer, in rows."""

    def after_step(self) -> None:
        trainer, cfg = self.trainer, self.trainer.cfg
        is_due = self.is_milestone() or self.is_due(cfg.VIS_PERIOD)
        if not (is_due and comm.is_main_process() and isinstance(trainer.data, Canvases)):
            return
        batch = trainer.step.augmentation(trainer.data)
        images, labels = batch.images[:_PICTURED_IMAGES], batch.labels[:_PICTURED_IMAGES]
        inputs = [{"image": image} for image in swap_channels(images, cfg.INPUT.FORMAT)]
        with torch.no_grad():
            answers = torch.stack([saliency_of(output) for output in trainer.model.eval()(inputs)])
        trainer.model.train()
        maps = torch.cat([(labels != 0).float(), answers], dim=-1).unsqueeze(1)
        rows = torch.cat([images / 255, maps.expand(-1, 3, -1, -1)], dim=-1)
        trainer.storage.put_image("photo, truth, prediction", torch.cat(list(rows), dim=1).cpu())


class WriteEvents(TrainerHook):
    """Builds the trainer's writers once the folder is its own, and runs them after each report."""

    _writers: tuple[EventWriter, ...] = ()

    def before_train(self) -> None:
        if comm.is_main_process():
            self.trainer.folder.reserve(self.trainer.folder.metrics)
            self.trainer.folder.forget_from(self.trainer.start_iter)
            self._writers = tuple(self.trainer.build_writers())

    def after_step(self) -> None:
        if self.is_due(_REPORT_PERIOD) or self.is_milestone():
            for writer in self._writers:
                writer.write()

    def after_train(self) -> None:
        for writer in self._writers:
            writer.close()


class SaveCheckpoints(TrainerHook):
    def after_step(self) -> None:
        trainer = self.trainer
        if self.is_due(trainer.cfg.SOLVER.CHECKPOINT_PERIOD) and comm.is_main_process():
            path = trainer.folder.checkpoint_path(trainer.iter)
            trainer.save(path, resumable=True)
            trainer.folder.mark_last(path)
