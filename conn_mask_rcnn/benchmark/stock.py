"""The R-CNN peer: Detectron2's own predictor, loader and trainers, as its users run them."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import build_detection_train_loader
from detectron2.engine import AMPTrainer, DefaultPredictor, SimpleTrainer
from detectron2.solver import build_optimizer
from detectron2.utils.events import EventStorage

from conn_mask_rcnn.benchmark.timing import Call
from conn_mask_rcnn.benchmark.workload import Workload
from conn_mask_rcnn.checkpoints.zoo import URL_PREFIX
from conn_mask_rcnn.parallel import thread_count
from conn_mask_rcnn.plugin.configuration import load_config
from conn_mask_rcnn.plugin.initialization import initialize_model

# What Detectron2's Base-RCNN-FPN.yaml has in place of the shipped configs' few proposals. One RPN
# head serves all levels, so trained weights still fit.
DEFAULT_SETTINGS = {
    "MODEL.RPN.IN_FEATURES": ["p2", "p3", "p4", "p5", "p6"],
    "MODEL.ANCHOR_GENERATOR.SIZES": [[24], [48], [96], [192], [320]],
    "MODEL.RPN.PRE_NMS_TOPK_TRAIN": 2000,
    "MODEL.RPN.POST_NMS_TOPK_TRAIN": 1000,
    "MODEL.RPN.PRE_NMS_TOPK_TEST": 1000,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 1000,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 512,
    "MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO": 0,
    "MODEL.ROI_MASK_HEAD.POOLER_SAMPLING_RATIO": 0,
    "TEST.DETECTIONS_PER_IMAGE": 100,
}
_SIZE_MULTIPLE = 32


def rcnn_config(work: Workload, name: str, settings: dict[str, Any]) -> CfgNode:
    model = work.models[name.removeprefix("zoo/")]
    weights = {"MODEL.WEIGHTS": URL_PREFIX + model} if model else {}
    settings = {"MODEL.DEVICE": work.device} | weights | settings
    return load_config(name, as_words(settings))


def as_words(settings: dict[str, Any]) -> list[str]:
    return [str(word) for pair in settings.items() for word in pair]


def weights_note(work: Workload, *names: str) -> str:
    untrained = [name for name in names if not work.models[name]]
    return f"Only ImageNet weights in {' and '.join(untrained)}." if untrained else ""


def size_like(canvas: int) -> dict[str, Any]:
    """A 4:3 size with the pixels of a square canvas, rounded down so that padding adds none."""
    short, long = (
        max(1, int(canvas * math.sqrt(aspect) / _SIZE_MULTIPLE)) * _SIZE_MULTIPLE
        for aspect in (3 / 4, 4 / 3)
    )
    return {
        "INPUT.MIN_SIZE_TRAIN": (short,),
        "INPUT.MIN_SIZE_TEST": short,
        "INPUT.MAX_SIZE_TRAIN": long,
        "INPUT.MAX_SIZE_TEST": long,
    }


class StockPredictor:
    def __init__(self, cfg: CfgNode) -> None:
        self._predictor = DefaultPredictor(cfg)
        self._device_type = torch.device(cfg.MODEL.DEVICE).type

    def call(self, photos: Sequence[np.ndarray], *, batched: bool, amp: bool = False) -> Call:
        """A call that gives each RGB photo's masks as an array on the host."""
        as_opencv_reads = [np.ascontiguousarray(photo[..., ::-1]) for photo in photos]

        @torch.no_grad()
        def predict() -> list[np.ndarray]:
            with torch.autocast(self._device_type, enabled=amp):
                if batched:
                    outputs = self._predictor.model([self._input(photo) for photo in photos])
                    return list(map(_masks, outputs))
                return [_masks(self._predictor(photo)) for photo in as_opencv_reads]

        return predict

    def _input(self, photo: np.ndarray) -> dict[str, Any]:
        resized = self._predictor.aug.get_transform(photo).apply_image(photo)
        image = torch.tensor(resized).permute(2, 0, 1)
        return {"image": image, "height": photo.shape[0], "width": photo.shape[1]}


def _masks(output: dict[str, Any]) -> np.ndarray:
    return output["instances"].pred_masks.cpu().numpy()


def stock_batches(cfg: CfgNode) -> Iterator[Any]:
    cfg = cfg.clone()
    cfg.DATALOADER.NUM_WORKERS = thread_count()
    cfg.DATALOADER.ASPECT_RATIO_GROUPING = True  # or portraits would pad every batch
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # in its mapper
    return iter(build_detection_train_loader(cfg))


def stock_training(cfg: CfgNode, batches: Iterator[Any], steps: int, *, amp: bool) -> Call:
    cfg = cfg.clone()
    cfg.SOLVER.BASE_LR /= 100  # in place of a warm-up
    model = initialize_model(cfg, strict=False)
    warnings.filterwarnings("ignore", "`torch.cuda.amp", FutureWarning)  # in its AMPTrainer
    trainer = (AMPTrainer if amp else SimpleTrainer)(model, batches, build_optimizer(cfg, model))

    def train() -> None:
        with EventStorage():
            for _ in range(steps):
                trainer.run_step()

    return train
