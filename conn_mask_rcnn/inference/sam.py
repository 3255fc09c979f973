"""SAM 2.1 (Ravi et al. 2024), which turns a box around an object into the object's mask."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.hub_models import HubModel
from conn_mask_rcnn.networks.layers import resize

_FEATURE_STRIDES = (4, 8, 16)
_BOXES_AT_A_TIME = 16


class Sam(HubModel):
    option = "--sam"

    def __init__(self, model: str, size: int, device: str) -> None:
        """`model` is a name on the Hugging Face hub or a folder. It sees squares of `size`."""
        if size < 256 or size % 128:
            raise UserError(f"SAM cannot work at {size} pixels: use a multiple of 128, from 256")
        super().__init__(model, device)
        self._size = size

    @torch.inference_mode()
    def __call__(self, photo: np.ndarray, boxes: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """For each box, its bool (H, W) mask and the IoU that SAM expects the mask to have.

        Args:
            photo: uint8 (H, W, 3) RGB.
            boxes: (N, 4) as x0, y0, x1, y1 in pixels.
        """
        height, width = photo.shape[:2]
        pixels = self.normalized(photo, (self._size, self._size)).to(self.dtype)
        embeddings = self._network.get_image_embeddings(pixels)
        scaled = torch.tensor(boxes * self._size / (width, height, width, height)).float()
        for prompts in scaled.to(self.device).split(_BOXES_AT_A_TIME):
            answer = self._network(
                image_embeddings=embeddings, input_boxes=prompts[None], multimask_output=False
            )
            for logits, score in zip(answer.pred_masks[0], answer.iou_scores[0], strict=True):
                mask = resize(logits[None].float(), (height, width))[0, 0] > 0
                yield mask.cpu().numpy(), float(score)

    @cached_property
    def _network(self) -> Any:
        from transformers import Sam2Config, Sam2Model

        with self.loading():
            config: Any = Sam2Config.from_pretrained(self.model)
            sides = [self._size // stride for stride in _FEATURE_STRIDES]
            config.vision_config.backbone_feature_sizes = [[side, side] for side in sides]
            config.prompt_encoder_config.image_size = self._size
            network: Any = Sam2Model.from_pretrained(
                self.model,
                config=config,
                dtype=self.dtype,
                use_safetensors=True,
                attn_implementation="eager" if self.device.type == "cpu" else "sdpa",
            )
        return network.to(self.device).eval()
