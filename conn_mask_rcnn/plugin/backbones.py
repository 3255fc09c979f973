"""Any timm model as the backbone of a Detectron2 detector."""

from typing import Any

import timm
import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, Backbone
from detectron2.modeling.backbone.fpn import LastLevelMaxPool
from torch import Tensor

from conn_mask_rcnn.checkpoints.zoo import has_trained_weights
from conn_mask_rcnn.networks.encoder import STAGES, Encoder, create_body
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.plugin.batches import swap_channels

_STRIDES = (4, 8, 16, 32)


class TimmBackbone(Backbone):
    """Four of a timm model's levels as "res2" to "res5", resized to strides 4 to 32 if need be."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(
        self,
        encoder: Encoder,
        pixel_mean: list[float],
        pixel_std: list[float],
        image_format: str,
        fixed_size: tuple[int, int] | None = None,
    ) -> None:
        """
        Args:
            pixel_mean, pixel_std, image_format: how the detector prepares its images.
            fixed_size: the one size that the encoder takes, if it is such a model.
        """
        super().__init__()
        self.encoder = encoder
        self.image_format = image_format
        self.fixed_size = fixed_size
        for name, values in (("pixel_mean", pixel_mean), ("pixel_std", pixel_std)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """(N, 3, H, W) as the detector normalised them, to (N, C, H / stride, W / stride) maps."""
        height, width = images.shape[-2:]
        images = swap_channels(images * self.pixel_std + self.pixel_mean, self.image_format)
        if self.fixed_size:
            images = resize(images, self.fixed_size, antialias=True)
        elif len(set(self.encoder.strides)) == 1:  # a vision transformer needs whole patches
            patch = self.encoder.strides[0]
            images = resize(
                images, [max(1, round(side / patch)) * patch for side in (height, width)]
            )
        levels = {}
        features = self.encoder(self.encoder.normalize(images))
        for name, stride, level in zip(STAGES, _STRIDES, features, strict=True):
            wanted = height // stride, width // stride
            levels[name] = level if level.shape[-2:] == wanted else resize(level, wanted)
        return levels

    def output_shape(self) -> dict[str, ShapeSpec]:
        shapes = zip(STAGES, self.encoder.channels, _STRIDES, strict=True)
        return {name: ShapeSpec(channels=width, stride=stride) for name, width, stride in shapes}


@BACKBONE_REGISTRY.register()
def build_timm_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FPN:
    """MODEL.ENCODER under Detectron2's FPN, which gives "p2" to "p6"."""
    model, name = cfg.MODEL, cfg.MODEL.ENCODER.NAME
    takes_any_size = name.partition(".")[0] in timm.list_models(module="vision_transformer")
    options: dict[str, Any] = {"dynamic_img_size": True} if takes_any_size else {}
    body = create_body(model.ENCODER, pretrained=not has_trained_weights(cfg), **options)
    is_fixed = body.pretrained_cfg.get("fixed_input_size") and not takes_any_size
    size = body.pretrained_cfg["input_size"][1:] if is_fixed else None
    return FPN(
        TimmBackbone(Encoder(body), model.PIXEL_MEAN, model.PIXEL_STD, cfg.INPUT.FORMAT, size),
        in_features=model.FPN.IN_FEATURES,
        out_channels=model.FPN.OUT_CHANNELS,
        norm=model.FPN.NORM,
        top_block=LastLevelMaxPool(),
        fuse_type=model.FPN.FUSE_TYPE,
    )
