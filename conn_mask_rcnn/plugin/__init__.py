"""The Detectron2 side. Importing it registers the models, their parts, the converted datasets and
`connnet://` paths.
"""

from detectron2.utils.file_io import PathManager

from conn_mask_rcnn.config import add_connectivity_config
from conn_mask_rcnn.plugin import model_zoo
from conn_mask_rcnn.plugin.backbones import TimmBackbone, build_timm_fpn_backbone
from conn_mask_rcnn.plugin.catalog import register_datasets
from conn_mask_rcnn.plugin.configuration import load_config
from conn_mask_rcnn.plugin.evaluators import InstanceEvaluator, SaliencyEvaluator
from conn_mask_rcnn.plugin.mask_heads import ConnectivityMaskHead, UpsampleConvMaskHead
from conn_mask_rcnn.plugin.meta_archs import ConnInstanceNet, ConnNet
from conn_mask_rcnn.plugin.paths import ConnnetHandler
from conn_mask_rcnn.plugin.roi_heads import ConnROIHeads, SalientROIHeads

__all__ = [
    "ConnInstanceNet",
    "ConnNet",
    "ConnROIHeads",
    "ConnectivityMaskHead",
    "InstanceEvaluator",
    "SaliencyEvaluator",
    "SalientROIHeads",
    "TimmBackbone",
    "UpsampleConvMaskHead",
    "add_connectivity_config",
    "build_timm_fpn_backbone",
    "load_config",
    "model_zoo",
    "register_datasets",
]

PathManager.register_handler(ConnnetHandler())
PathManager.set_logging(False)  # its telemetry prints a traceback
register_datasets()
