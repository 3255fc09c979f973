"""Where a run's messages go."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm

from conn_mask_rcnn.errors import UserError, printable

logger = logging.getLogger(__name__)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))


@contextmanager
def logging_to(file: Path, cfg: CfgNode) -> Iterator[None]:
    """Send the main process's log to the console and to `file`. It begins with the device."""
    handlers: list[logging.Handler] = []
    if comm.is_main_process():
        handlers = [logging.StreamHandler(sys.stdout), logging.FileHandler(file, encoding="utf-8")]
    loggers = [logging.getLogger(name) for name in ("conn_mask_rcnn", "detectron2.evaluation")]
    for source, handler in product(loggers, handlers):
        handler.setFormatter(_Formatter("[%(asctime)s] %(message)s", "%H:%M:%S"))
        source.setLevel(logging.INFO)
        source.addHandler(handler)
    loop = logging.getLogger("detectron2.engine.train_loop")
    loop.addFilter(_is_no_users_error)
    try:
        device = torch.device(cfg.MODEL.DEVICE)
        on_gpu = device.type == "cuda"
        detail = (
            torch.cuda.get_device_name(device) if on_gpu else f"{torch.get_num_threads()} threads"
        )
        logger.info("Device: %s (%s), processes: %d", device, detail, comm.get_world_size())
        yield
    finally:
        loop.removeFilter(_is_no_users_error)
        for source, handler in product(loggers, handlers):
            source.removeHandler(handler)
            handler.close()


def _is_no_users_error(record: logging.LogRecord) -> bool:
    """Detectron2's loop logs a traceback, which these errors need not have."""
    return not (record.exc_info and isinstance(record.exc_info[1], UserError | OSError))
