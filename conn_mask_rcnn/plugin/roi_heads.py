"""Conn Mask R-CNN's ROI heads."""

from typing import Any

from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY, StandardROIHeads
from detectron2.modeling.roi_heads import MaskRCNNConvUpsampleHead
from detectron2.structures import Instances
from torch import Tensor

from conn_mask_rcnn.plugin.mask_heads import ConnectivityMaskHead


def drop_unlinked(detections: Instances, threshold: float = 0.5) -> Instances:
    """The saliency post-processor: a box in which no pixel has enough links holds no object."""
    return detections[(detections.pred_masks > threshold).flatten(1).any(1)]


@ROI_HEADS_REGISTRY.register()
class SalientROIHeads(StandardROIHeads):
    """The standard heads, which then drop each detection whose mask is empty."""

    def forward(
        self,
        images: Any,
        features: dict[str, Tensor],
        proposals: list[Instances],
        targets: list[Instances] | None = None,
    ) -> tuple[list[Instances], dict[str, Tensor]]:
        instances, losses = super().forward(images, features, proposals, targets)
        drops = self.mask_on and not self.training
        return (list(map(drop_unlinked, instances)) if drops else instances), losses


@ROI_HEADS_REGISTRY.register()
class ConnROIHeads(SalientROIHeads):
    """For a stock config: the connectivity branch, unless another than the stock one is named."""

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        cfg = cfg.clone()
        cfg.defrost()
        cfg.MODEL.MASK_ON = True
        if MaskRCNNConvUpsampleHead.__name__ == cfg.MODEL.ROI_MASK_HEAD.NAME:
            cfg.MODEL.ROI_MASK_HEAD.NAME = ConnectivityMaskHead.__name__
        return super().from_config(cfg, input_shape)
