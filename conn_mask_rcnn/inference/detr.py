"""DETR (Carion et al. 2020), which finds the boxes of COCO's classes."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from conn_mask_rcnn.datasets.convert.answers import Detection
from conn_mask_rcnn.inference.hub_models import HubModel

LONG_SIDE = 640
_LOWEST_SCORE = 0.3
_NORM_EPSILON = 1e-5


class Detr(HubModel):
    option = "--detector"

    @torch.inference_mode()
    def __call__(self, photo: np.ndarray) -> list[Detection]:
        """The objects in a uint8 (H, W, 3) RGB photo."""
        height, width = photo.shape[:2]
        size = [max(32, round(side * LONG_SIDE / max(height, width))) for side in (height, width)]
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            answer = self._network(self.normalized(photo, size))
        # The last class is "no object".
        scores, classes = answer.logits[0].float().cpu().softmax(1)[:, :-1].max(1)
        centers, sides = answer.pred_boxes[0].float().cpu().chunk(2, dim=1)
        boxes = torch.cat([centers - sides / 2, centers + sides / 2], dim=1).clamp(0, 1)
        boxes = (boxes * torch.tensor([width, height, width, height])).round()
        names = self._network.config.id2label
        found = zip(boxes.tolist(), classes.tolist(), scores.tolist(), strict=True)
        return [
            Detection(tuple(box), names[number], round(score, 3))
            for box, number, score in found
            if score >= _LOWEST_SCORE
        ]

    @cached_property
    def _network(self) -> Any:
        from transformers import DetrForObjectDetection

        with self.loading():
            network: Any = DetrForObjectDetection.from_pretrained(
                self.model, dtype=torch.float32, use_safetensors=True
            )
        _fold_frozen_norms(network)
        return network.to(self.device, memory_format=torch.channels_last).eval()


def _fold_frozen_norms(network: nn.Module) -> None:
    """Left as they are, they run in float32 and take as long as the convolutions."""
    for module in list(network.modules()):
        children: list[tuple[str, Any]] = list(module.named_children())
        for (_, conv), (name, norm) in pairwise(children):
            if isinstance(conv, nn.Conv2d) and hasattr(norm, "running_var"):
                statistics = norm.running_mean, norm.running_var, _NORM_EPSILON
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, *statistics, norm.weight, norm.bias
                )
                setattr(module, name, nn.Identity())
