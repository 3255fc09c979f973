"""Progress on the console, in metrics.json and in TensorBoard."""

import logging
import math
import time
from datetime import timedelta

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from detectron2.utils.events import JSONWriter, get_event_storage
from torch import Tensor, distributed, nn
from torch.utils.tensorboard import SummaryWriter

from conn_mask_rcnn.checkpoints.run_folder import EVENTS_SUFFIX, RunFolder
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.structures import Batch
from conn_mask_rcnn.plugin.batches import swap_channels
from conn_mask_rcnn.plugin.evaluators import saliency_of
from conn_mask_rcnn.training.solver import learning_rate

logger = logging.getLogger(__name__)

_PICTURED_IMAGES = 4


def divergence_error(cfg: CfgNode, step: int) -> UserError:
    return UserError(
        f"the loss diverged by iteration {step}, and nothing was saved after that. Lower "
        f"SOLVER.BASE_LR (it is {cfg.SOLVER.BASE_LR}), raise SOLVER.WARMUP_ITERS, or set "
        "SOLVER.CLIP_GRADIENTS.ENABLED True"
    )


class Monitor:
    """Sums the losses on the device, so that only a report waits for it."""

    def __init__(self, cfg: CfgNode, folder: RunFolder, start: int, stop: int) -> None:
        self._cfg = cfg
        self._stop = stop
        self._sums: dict[str, Tensor] = {}
        self._steps = 0
        self._since = time.perf_counter()
        self._is_main = comm.is_main_process()
        if self._is_main:
            folder.reserve(folder.metrics)
            folder.forget_from(start)
            self._json = JSONWriter(str(folder.metrics))
            self._board = SummaryWriter(
                str(folder.path), purge_step=start, filename_suffix=EVENTS_SUFFIX
            )

    def add(self, losses: dict[str, Tensor]) -> None:
        self._sums = {name: self._sums.get(name, 0) + loss for name, loss in losses.items()}
        self._steps += 1

    def report(self, step: int) -> None:
        """Log the means since the last report. Every process raises if any has diverged."""
        sums = torch.stack(list(self._sums.values()))
        if comm.get_world_size() > 1:
            distributed.all_reduce(sums)
        means = (sums / (self._steps * comm.get_world_size())).tolist()
        if not math.isfinite(sum(means)):
            raise divergence_error(self._cfg, step)
        seconds = (time.perf_counter() - self._since) / self._steps
        losses = {"total_loss": sum(means)} | dict(zip(self._sums, means, strict=True))
        rate, eta = learning_rate(self._cfg.SOLVER, step), seconds * (self._stop - step - 1)
        logger.info(
            "iter %d/%d  eta: %s  %s  lr: %.2e  %.0f images/s",
            step + 1,
            self._stop,
            timedelta(seconds=round(eta)),
            "  ".join(f"{name}: {value:.4f}" for name, value in losses.items()),
            rate,
            self._cfg.SOLVER.IMS_PER_BATCH / seconds,
        )
        self.record(losses | {"lr": rate, "time": seconds, "eta_seconds": eta})
        self._sums, self._steps = {}, 0

    def record(self, scalars: dict[str, float]) -> None:
        storage = get_event_storage()
        storage.put_scalars(**scalars, smoothing_hint=False)
        if self._is_main:
            for name, value in scalars.items():
                self._board.add_scalar(name, value, storage.iter)

    def picture(self, model: nn.Module, batch: Batch, step: int) -> None:
        """Show TensorBoard some training images, their truth and the model's answer, in rows."""
        if not self._is_main:
            return
        images, labels = batch.images[:_PICTURED_IMAGES], batch.labels[:_PICTURED_IMAGES]
        inputs = [{"image": image} for image in swap_channels(images, self._cfg.INPUT.FORMAT)]
        with torch.no_grad():
            answers = torch.stack([saliency_of(output) for output in model.eval()(inputs)])
        model.train()
        maps = torch.cat([(labels != 0).float(), answers], dim=-1).unsqueeze(1)
        rows = torch.cat([images / 255, maps.expand(-1, 3, -1, -1)], dim=-1)
        self._board.add_image("photo, truth, prediction", torch.cat(list(rows), dim=1), step)

    def flush(self) -> None:
        """Write what was recorded. The time since the report does not count as training."""
        if self._is_main:
            self._json.write()
        self._since = time.perf_counter()

    def close(self) -> None:
        if self._is_main:
            self._json.close()
            self._board.close()
