"""U2-Net's architecture (Qin et al. 2020), which rembg runs. Its time needs no trained weights."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.benchmark.rows import Row, speedup
from conn_mask_rcnn.benchmark.timing import race
from conn_mask_rcnn.benchmark.workload import SMALL, Workload, scene
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.networks.layers import conv_block, resize
from conn_mask_rcnn.onnx.tracing import trace

_SIDE = 320
# The paper's table 1: each block's height, and its channels in, within and out. The height 0 marks
# a block of height 4 that dilates where the others pool.
_ENCODER = (
    (7, 3, 32, 64),
    (6, 64, 32, 128),
    (5, 128, 64, 256),
    (4, 256, 128, 512),
    (0, 512, 256, 512),
    (0, 512, 256, 512),
)
_DECODER = (
    (0, 1024, 256, 512),
    (4, 1024, 128, 256),
    (5, 512, 64, 128),
    (6, 256, 32, 64),
    (7, 128, 16, 64),
)


class _ResidualUBlock(nn.Module):
    def __init__(self, height: int, before: int, within: int, after: int) -> None:
        super().__init__()
        self.pools = height > 0
        rates = [1] * (height - 1) if self.pools else [1, 2, 4]
        self.entry = conv_block(before, after)
        self.downs = nn.ModuleList(
            conv_block(within if level else after, within, dilation=rate)
            for level, rate in enumerate(rates)
        )
        self.bottom = conv_block(within, within, dilation=2 * rates[-1])
        self.ups = nn.ModuleList(
            conv_block(2 * within, within if level else after, dilation=rate)
            for level, rate in enumerate(rates)
        )

    def forward(self, features: Tensor) -> Tensor:
        entry = self.entry(features)
        levels = _descend(self.downs, entry, pools=self.pools)
        return entry + _ascend(self.ups[::-1], self.bottom(levels[-1]), levels)[-1]


class U2Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(_ResidualUBlock(*sizes) for sizes in _ENCODER)
        self.decoder = nn.ModuleList(_ResidualUBlock(*sizes) for sizes in _DECODER)
        widths = [sizes[-1] for sizes in (_ENCODER[-1], *_DECODER)]
        self.sides = nn.ModuleList(nn.Conv2d(width, 1, 3, padding=1) for width in widths)
        self.fuse = nn.Conv2d(len(widths), 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        """(N, 3, H, W) to an (N, 1, H, W) saliency map."""
        *skips, deepest = _descend(self.encoder, images, pools=True)
        levels = zip(self.sides, [deepest, *_ascend(self.decoder, deepest, skips)], strict=True)
        maps = [resize(side(level), images.shape[-2:]) for side, level in levels]
        return self.fuse(torch.cat(maps, dim=1)).sigmoid()


def against_u2net(work: Workload) -> Iterator[Row]:
    ours = {
        name: Predictor(work.models[name], device="cpu") for name in ("objects-fast", "objects")
    }
    side = _SIDE // (5 if work.quick else 1)
    graph = trace(U2Net(), {"images": torch.zeros(1, 3, side, side)}, {}, ["saliency"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = ours["objects"].threads
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    photo = scene(0, SMALL, exact=True)[0]

    def peer() -> np.ndarray:
        images = cv2.dnn.blobFromImage(photo, 1 / 255, (side, side))
        return cv2.resize(session.run(None, {"images": images})[0][0, 0], photo.shape[1::-1])

    calls = {name: partial(predictor, photo) for name, predictor in ours.items()}
    *readings, theirs = race({**calls, "U2-Net": peer}, "cpu", 3 * work.rounds)
    for reading in readings:
        yield speedup(
            f"CPU, {reading.label}, against U2-Net at {side} pixels",
            reading,
            theirs,
            "both under ONNX Runtime",
        )


def _descend(blocks: nn.ModuleList, features: Tensor, *, pools: bool) -> list[Tensor]:
    levels = [blocks[0](features)]
    for block in blocks[1:]:
        levels.append(block(F.max_pool2d(levels[-1], 2, ceil_mode=True) if pools else levels[-1]))
    return levels


def _ascend(blocks: nn.ModuleList, features: Tensor, skips: list[Tensor]) -> list[Tensor]:
    levels = []
    for block, skip in zip(blocks, reversed(skips), strict=True):
        features = block(torch.cat([resize(features, skip.shape[-2:]), skip], dim=1))
        levels.append(features)
    return levels
