"""SAM 2.1 (Ravi et al. 2024), which turns a box around an object into the object's mask."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.precision import has_bfloat16

_PIXEL_MEAN = 255 * torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
_PIXEL_STD = 255 * torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)
_FEATURE_STRIDES = (4, 8, 16)
_BOXES_AT_A_TIME = 16


class Sam:
    """The weights are loaded when the first mask is asked for."""

    def __init__(self, model: str, size: int, device: str) -> None:
        """`model` is a name on the Hugging Face hub or a folder. It sees squares of `size`."""
        if size < 256 or size % 128:
            raise UserError(f"SAM cannot work at {size} pixels: use a multiple of 128, from 256")
        self._model = model
        self._size = size
        self._device = torch.device(device)
        self._dtype = torch.bfloat16 if has_bfloat16(self._device) else torch.float32

    @torch.inference_mode()
    def __call__(self, photo: np.ndarray, boxes: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """For each box, its bool (H, W) mask and the IoU that SAM expects the mask to have.

        Args:
            photo: uint8 (H, W, 3) RGB.
            boxes: (N, 4) as x0, y0, x1, y1 in pixels.
        """
        height, width = photo.shape[:2]
        pixels = torch.from_numpy(photo).permute(2, 0, 1)[None]
        pixels = resize(pixels, (self._size, self._size), antialias=True)
        pixels = ((pixels - _PIXEL_MEAN) / _PIXEL_STD).to(self._device, self._dtype)
        embeddings = self._network.get_image_embeddings(pixels)
        scaled = torch.tensor(boxes * self._size / (width, height, width, height)).float()
        for prompts in scaled.to(self._device).split(_BOXES_AT_A_TIME):
            answer = self._network(
                image_embeddings=embeddings, input_boxes=prompts[None], multimask_output=False
            )
            for logits, score in zip(answer.pred_masks[0], answer.iou_scores[0], strict=True):
                mask = resize(logits[None].float(), (height, width))[0, 0] > 0
                yield mask.cpu().numpy(), float(score)

    @cached_property
    def _network(self) -> Any:
        from transformers import Sam2Config, Sam2Model, logging

        logging.set_verbosity_error()  # or it warns that the checkpoint can also track in video
        logging.disable_progress_bar()
        try:
            config: Any = Sam2Config.from_pretrained(self._model)
            sides = [self._size // stride for stride in _FEATURE_STRIDES]
            config.vision_config.backbone_feature_sizes = [[side, side] for side in sides]
            config.prompt_encoder_config.image_size = self._size
            network: Any = Sam2Model.from_pretrained(
                self._model,
                config=config,
                dtype=self._dtype,
                use_safetensors=True,
                attn_implementation="eager" if self._device.type == "cpu" else "sdpa",
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"cannot load SAM from {self._model}. On a machine that cannot reach "
                f"huggingface.co, pass a copy of the model's folder as --sam. ({error!s:.300})"
            ) from error
        return network.to(self._device).eval()
