"""Training with Detectron2: the trainer, its data, its hooks and whole runs."""

from conn_mask_rcnn.training.trainer import Trainer

__all__ = ["Trainer"]
