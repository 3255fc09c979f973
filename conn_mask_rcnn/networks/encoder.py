"""Any timm model as a four-level feature extractor."""

from typing import Any

import timm
import torch
from fvcore.common.config import CfgNode
from safetensors import SafetensorError
from torch import Tensor, nn

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.layers import NonLocalBlock
from conn_mask_rcnn.networks.lora import add_lora
from conn_mask_rcnn.networks.merging import check_mergeable, merged_features
from conn_mask_rcnn.networks.pretrained import pretrained_file

STAGES = ("res2", "res3", "res4", "res5")


class Encoder(nn.Module):
    """Four feature maps, shallow to deep, whose `channels` and `strides` it lists."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, body: Any, *, non_local_stage: str = "", merge: float = 0.0) -> None:
        """`body` is a timm model built with `features_only`. `merge` is MODEL.ENCODER.MERGE."""
        super().__init__()
        self.body = body
        self.channels: list[int] = body.feature_info.channels()
        self.strides: list[int] = body.feature_info.reduction()
        self.channels_are_last = getattr(body, "output_fmt", None) == "NHWC"
        for name in ("mean", "std"):
            values = 255 * torch.tensor(body.pretrained_cfg[name]).view(1, 3, 1, 1)
            self.register_buffer(f"pixel_{name}", values)
        if merge:
            check_mergeable(body, merge)
        self.merge = merge
        self.after_stage = nn.ModuleList(nn.Identity() for _ in self.channels)
        if non_local_stage:
            self._add_non_local_block(non_local_stage)

    @classmethod
    def from_config(cls, cfg: CfgNode, *, pretrained: bool, **timm_options: Any) -> "Encoder":
        """`pretrained=False` skips the download, for a caller who is about to load all weights."""
        options, canvas = cfg.MODEL.ENCODER, cfg.MODEL.CONNNET.CANVAS
        if options.PATCH and canvas % options.PATCH:
            raise UserError(f"MODEL.ENCODER.PATCH is {options.PATCH}: it must divide {canvas}")
        if timm.is_model(options.NAME) and _takes_one_size(options.NAME):
            if not canvas:
                raise UserError(f"{options.NAME} takes one size: set MODEL.CONNNET.CANVAS")
            timm_options["img_size"] = canvas
        body = create_body(options, pretrained=pretrained, **timm_options)
        return cls(body, non_local_stage=cfg.MODEL.CONNNET.NON_LOCAL_STAGE, merge=options.MERGE)

    def normalize(self, images: Tensor) -> Tensor:
        """(N, 3, H, W) RGB from 0 to 255, to the scale that `forward` takes."""
        pixels = (images - self.pixel_mean) / self.pixel_std
        return pixels.to(self.pixel_mean.dtype).contiguous(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """(N, 3, H, W) to one (N, channels, H / stride, W / stride) map per level."""
        features = (
            merged_features(self.body, pixels, self.merge) if self.merge else self.body(pixels)
        )
        if self.channels_are_last:
            features = [level.permute(0, 3, 1, 2) for level in features]
        return [block(level) for block, level in zip(self.after_stage, features, strict=True)]

    def pretrained_parameters(self) -> list[nn.Parameter]:
        """The parameters of the timm model, without the block that was put into it."""
        blocks = [block for block in self.body.modules() if isinstance(block, NonLocalBlock)]
        new = {parameter for block in blocks for parameter in block.parameters()}
        return [parameter for parameter in self.body.parameters() if parameter not in new]

    def _add_non_local_block(self, stage_name: str) -> None:
        """Put it before the stage's last block, or after a stage that is no plain sequence."""
        if stage_name not in STAGES:
            raise UserError(f"NON_LOCAL_STAGE is {stage_name!r}: use one of {STAGES}, or ''")
        level = STAGES.index(stage_name)
        block = NonLocalBlock(self.channels[level])
        stage = dict(self.body.named_modules()).get(self.body.feature_info.module_name()[level])
        if isinstance(stage, nn.Sequential) and len(stage) > 1:
            stage[-1] = nn.Sequential(block, stage[-1])
        else:
            self.after_stage[level] = block


def create_body(options: CfgNode, *, pretrained: bool, **timm_options: Any) -> Any:
    """The timm model of the MODEL.ENCODER node, built with `features_only`."""
    if not timm.is_model(options.NAME):
        raise UserError(f"MODEL.ENCODER.NAME is {options.NAME!r}, which timm does not know")
    if pretrained := pretrained and options.PRETRAINED:
        # `custom_load` is for a model's original .npz file, and not for the hub's.
        file = str(pretrained_file(options))
        timm_options["pretrained_cfg_overlay"] = {
            "file": file,
            "custom_load": file.endswith(".npz"),
        }
    if options.PATCH:
        timm_options["patch_size"] = options.PATCH
    try:
        body = timm.create_model(
            options.NAME,
            pretrained=pretrained,
            features_only=True,
            out_indices=tuple(options.FEATURES),
            **timm_options,
        )
    except (RuntimeError, TypeError, SafetensorError) as error:
        source = f" from {options.FILE}" if options.FILE else ""
        raise UserError(f"cannot build {options.NAME}{source}: {error!s:.300}") from error
    if options.LORA_RANK:
        add_lora(body, options.LORA_RANK)
    return body


def _takes_one_size(name: str) -> bool:
    try:
        return bool(timm.get_pretrained_cfg_value(name, "fixed_input_size"))
    except RuntimeError as error:
        raise UserError(f"MODEL.ENCODER.NAME is {name!r}: {error}") from error
