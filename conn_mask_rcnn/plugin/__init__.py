"""The Detectron2 side. Importing it registers the models, the heads and the converted datasets."""

from detectron2.utils.file_io import PathManager

from conn_mask_rcnn.config import add_connectivity_config
from conn_mask_rcnn.plugin.catalog import register_datasets
from conn_mask_rcnn.plugin.configuration import load_config
from conn_mask_rcnn.plugin.evaluators import InstanceEvaluator, SaliencyEvaluator
from conn_mask_rcnn.plugin.mask_heads import ConnectivityMaskHead, UpsampleConvMaskHead
from conn_mask_rcnn.plugin.meta_archs import ConnInstanceNet, ConnNet
from conn_mask_rcnn.plugin.roi_heads import ConnROIHeads

__all__ = [
    "ConnInstanceNet",
    "ConnNet",
    "ConnROIHeads",
    "ConnectivityMaskHead",
    "InstanceEvaluator",
    "SaliencyEvaluator",
    "UpsampleConvMaskHead",
    "add_connectivity_config",
    "load_config",
    "register_datasets",
]

PathManager.set_logging(False)  # its telemetry prints a traceback
register_datasets()
