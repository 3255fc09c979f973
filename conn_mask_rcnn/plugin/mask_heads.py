"""Mask branches for Mask R-CNN."""

from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_MASK_HEAD_REGISTRY, BaseMaskRCNNHead
from detectron2.modeling.roi_heads import MaskRCNNConvUpsampleHead
from detectron2.structures import Instances
from torch import Tensor, nn

from conn_mask_rcnn.connectivity import Neighborhood
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.structures import Links
from conn_mask_rcnn.plugin.unused_keys import MODEL_RULES, refuse_unused_keys


def connectivity_mask_loss(cubes: Tensor, proposals: list[Instances], links: Links) -> Tensor:
    """The mean loss of (R, C, M, M) logits, for the R foreground proposals of a batch."""
    if len(cubes) == 0:
        return cubes.sum()  # zero, and still a part of the graph
    masks = [
        image.gt_masks.crop_and_resize(image.proposal_boxes.tensor, cubes.shape[-1])
        for image in proposals
        if len(image)
    ]
    return links.loss(cubes, torch.cat(masks).to(cubes.device)).mean()


def connectivity_mask_inference(cubes: Tensor, detections: list[Instances], links: Links) -> None:
    """Set each image's `pred_masks` to (R, 1, M, M) probabilities, from (R, C, M, M) logits.

    Links agree here, at the cube's own size. Detectron2 then pastes the one channel.
    """
    masks = links.decode(cubes).sigmoid().split([len(image) for image in detections])
    for image, image_masks in zip(detections, masks, strict=True):
        image.pred_masks = image_masks


@ROI_MASK_HEAD_REGISTRY.register()
class ConnectivityMaskHead(MaskRCNNConvUpsampleHead):
    """Detectron2's mask branch, with one output channel for each link instead of each class."""

    @configurable
    def __init__(
        self,
        input_shape: ShapeSpec,
        *,
        links: Links | str | Sequence[Sequence[int]] = "N8",
        **options: Any,
    ) -> None:
        """
        Args:
            input_shape: that of the pooled features. The cube has twice their height and width.
            links: a neighbourhood's name, its (dy, dx) offsets, or `Links` with loss weights too.
            options: those of `MaskRCNNConvUpsampleHead`. Any `num_classes` gives the same branch.
        """
        if isinstance(links, str):
            links = Links(Neighborhood.named(links))
        elif not isinstance(links, Links):
            links = Links(Neighborhood.from_offsets([list(offset) for offset in links]))
        if input_shape.width and links.neighborhood.radius >= 2 * input_shape.width:
            raise UserError(
                f"{links.neighborhood.name} reaches {links.neighborhood.radius} pixels, but a "
                f"box's cube is {2 * input_shape.width} wide, so that link could never exist"
            )
        super().__init__(input_shape, **options | {"num_classes": len(links)})
        self.links = links

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: ShapeSpec) -> dict[str, Any]:
        refuse_unused_keys(cfg, MODEL_RULES)  # here too, for those who call Detectron2's builder
        return super().from_config(cfg, input_shape) | {"links": Links.from_config(cfg)}

    def forward(self, x: Tensor, instances: list[Instances]) -> dict[str, Tensor] | list[Instances]:
        """`x` is the (R, channels, M / 2, M / 2) features of the R boxes in `instances`."""
        cubes = self.layers(x)
        if self.training:
            loss = connectivity_mask_loss(cubes, instances, self.links)
            return {"loss_mask": self.loss_weight * loss}
        connectivity_mask_inference(cubes, instances, self.links)
        return instances


@ROI_MASK_HEAD_REGISTRY.register()
class UpsampleConvMaskHead(BaseMaskRCNNHead):
    """The FCN against Mask R-CNN paper's branch: an upsampling, then NUM_CONV + 1 convolutions."""

    @configurable
    def __init__(self, *, in_channels: int, dim: int, convs: int, **options: Any) -> None:
        """
        Args:
            in_channels: those of the pooled features.
            dim, convs: the width and the number of the convolutions before the last.
            options: those of `BaseMaskRCNNHead`.
        """
        super().__init__(**options)
        layers: list[nn.Module] = [nn.Upsample(scale_factor=2, mode="bilinear")]
        for index in range(convs):
            conv = nn.Conv2d(dim if index else in_channels, dim, 3, padding=1)
            nn.init.kaiming_normal_(conv.weight)
            layers += [conv, nn.ReLU(inplace=True)]
        self.branch = nn.Sequential(*layers, nn.Conv2d(dim, 1, 3, padding=1))

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: ShapeSpec) -> dict[str, Any]:
        head = cfg.MODEL.ROI_MASK_HEAD
        options = {
            "in_channels": input_shape.channels,
            "dim": head.CONV_DIM,
            "convs": head.NUM_CONV,
        }
        return super().from_config(cfg, input_shape) | options

    def layers(self, x: Tensor) -> Tensor:
        """(R, in_channels, M, M) features to (R, 1, 2M, 2M) logits."""
        return self.branch(x)
