"""Masks of photos, without Detectron2."""

from conn_mask_rcnn.inference.prediction import Prediction
from conn_mask_rcnn.inference.predictor import Predictor

__all__ = ["Prediction", "Predictor"]
