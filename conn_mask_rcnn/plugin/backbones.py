"""Any timm model as the backbone of a Detectron2 detector."""

from typing import Any

import timm
import torch
from detectron2.config import CfgNode
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, Backbone
from detectron2.modeling.backbone.fpn import LastLevelMaxPool
from torch import Tensor, nn

from conn_mask_rcnn.checkpoints.weights import has_frozen_encoder
from conn_mask_rcnn.checkpoints.zoo import has_trained_weights
from conn_mask_rcnn.networks.decoders import DetailDecoder
from conn_mask_rcnn.networks.encoder import STAGES, Encoder, create_body
from conn_mask_rcnn.networks.layers import conv_block, resize
from conn_mask_rcnn.plugin.batches import swap_channels

_STRIDES = (4, 8, 16, 32)


class _EncoderBackbone(Backbone):
    """An `Encoder`, which takes its pixels in its own way and not in the detector's."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        model, name = cfg.MODEL, cfg.MODEL.ENCODER.NAME
        takes_any_size = name.partition(".")[0] in timm.list_models(module="vision_transformer")
        options: dict[str, Any] = {"dynamic_img_size": True} if takes_any_size else {}
        is_read = has_frozen_encoder(cfg) or not has_trained_weights(cfg)
        body = create_body(model.ENCODER, pretrained=is_read, **options)
        is_fixed = body.pretrained_cfg.get("fixed_input_size") and not takes_any_size
        self.encoder = Encoder(body)
        self.image_format = cfg.INPUT.FORMAT
        self.fixed_size = body.pretrained_cfg["input_size"][1:] if is_fixed else None
        for name, values in (("pixel_mean", model.PIXEL_MEAN), ("pixel_std", model.PIXEL_STD)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    def encoder_input(self, images: Tensor) -> Tensor:
        """(N, 3, H, W) as the detector normalised them, at a size and scale for the encoder."""
        height, width = images.shape[-2:]
        images = swap_channels(images * self.pixel_std + self.pixel_mean, self.image_format)
        if self.fixed_size:
            images = resize(images, self.fixed_size, antialias=True)
        elif len(set(self.encoder.strides)) == 1:  # a vision transformer needs whole patches
            patch = self.encoder.strides[0]
            images = resize(
                images, [max(1, round(side / patch)) * patch for side in (height, width)]
            )
        return self.encoder.normalize(images)


class TimmBackbone(_EncoderBackbone):
    """Four of a timm model's levels as "res2" to "res5", resized to strides 4 to 32 if need be."""

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """(N, 3, H, W) to (N, C, H / stride, W / stride) maps."""
        height, width = images.shape[-2:]
        levels = {}
        features = self.encoder(self.encoder_input(images))
        for name, stride, level in zip(STAGES, _STRIDES, features, strict=True):
            wanted = height // stride, width // stride
            levels[name] = level if level.shape[-2:] == wanted else resize(level, wanted)
        return levels

    def output_shape(self) -> dict[str, ShapeSpec]:
        shapes = zip(STAGES, self.encoder.channels, _STRIDES, strict=True)
        return {name: ShapeSpec(channels=width, stride=stride) for name, width, stride in shapes}


class DetailBackbone(_EncoderBackbone):
    """A vision transformer under the detail decoder, as in the zoo's ConnNets.

    "p4" has the transformer's features, for proposals. "p2" adds the pixels' detail, so that the
    mask of a large object gets it too, which a pyramid gives only to small ones.
    """

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg)
        dim, self.channels = cfg.MODEL.CONNNET.DIM, cfg.MODEL.FPN.OUT_CHANNELS
        self.decoder = DetailDecoder(self.encoder, dim, links=1)
        del self.decoder.narrow, self.decoder.head  # the ROI heads take their place
        # It reads the levels itself, as the decoder keeps little of what tells objects apart.
        self.coarse = nn.Sequential(
            nn.Conv2d(sum(self.encoder.channels), 2 * self.channels, 1),
            conv_block(2 * self.channels, self.channels),
            conv_block(self.channels, self.channels),
        )
        self.fine = nn.Conv2d(dim // 4, self.channels, 1)

    @property
    def size_divisibility(self) -> int:
        return 16

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """(N, 3, H, W) to (N, C, H / stride, W / stride) maps."""
        height, width = images.shape[-2:]
        pixels = self.encoder_input(images)
        levels = self.decoder.stack(self.encoder(pixels))
        merged = self.decoder.reduce(levels).permute(0, 3, 1, 2)
        fine = self.fine(self.decoder.fuse(merged, self.decoder.stem_2(pixels)))
        coarse = resize(self.coarse(levels.permute(0, 3, 1, 2)), (height // 16, width // 16))
        size = height // 4, width // 4
        return {"p2": resize(fine, size) + resize(coarse, size), "p4": coarse}

    def output_shape(self) -> dict[str, ShapeSpec]:
        strides = {"p2": 4, "p4": 16}
        return {name: ShapeSpec(self.channels, stride=stride) for name, stride in strides.items()}


@BACKBONE_REGISTRY.register()
def build_detail_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> DetailBackbone:
    return DetailBackbone(cfg)


@BACKBONE_REGISTRY.register()
def build_timm_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FPN:
    """MODEL.ENCODER under Detectron2's FPN, which gives "p2" to "p6"."""
    model = cfg.MODEL
    return FPN(
        TimmBackbone(cfg),
        in_features=model.FPN.IN_FEATURES,
        out_channels=model.FPN.OUT_CHANNELS,
        norm=model.FPN.NORM,
        top_block=LastLevelMaxPool(),
        fuse_type=model.FPN.FUSE_TYPE,
    )
