"""What the labelling models of the transformers library share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.precision import has_bfloat16

_PIXEL_MEAN = 255 * torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
_PIXEL_STD = 255 * torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)


class HubModel:
    """Its weights are loaded when the first answer is asked for."""

    option: ClassVar[str]  # that names the model on the command line

    def __init__(self, model: str, device: str) -> None:
        """`model` is a name on the Hugging Face hub, or a folder."""
        self.model = model
        self.device = torch.device(device)
        self.dtype = torch.bfloat16 if has_bfloat16(self.device) else torch.float32

    def normalized(self, photo: np.ndarray, size: Sequence[int]) -> Tensor:
        """A uint8 (H, W, 3) RGB photo as float32 (1, 3, *size), on the device."""
        pixels = resize(torch.from_numpy(photo).permute(2, 0, 1)[None], size, antialias=True)
        return ((pixels - _PIXEL_MEAN) / _PIXEL_STD).to(self.device)

    @contextmanager
    def loading(self) -> Iterator[None]:
        from transformers import logging

        logging.set_verbosity_error()  # or it warns of the parts of a checkpoint that go unused
        logging.disable_progress_bar()
        try:
            yield
        except (OSError, ValueError) as error:
            raise UserError(
                f"cannot load {self.model}. On a machine that cannot reach huggingface.co, pass "
                f"a copy of the model's folder as {self.option}. ({error!s:.300})"
            ) from error
