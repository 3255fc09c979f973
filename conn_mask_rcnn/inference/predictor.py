"""The Python interface for finding salient objects in photos."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from operator import call
from pathlib import Path
from typing import TypeVar, overload

import cv2
import numpy as np
from PIL import Image

from conn_mask_rcnn.data.images import ImageSource, open_image, read_image
from conn_mask_rcnn.data.parallel import thread_count
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.devices import choose_device
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.inference.prediction import Maps, Prediction, assemble

Item = TypeVar("Item")
Runtime = Callable[[Sequence[np.ndarray], float, float], list[Callable[[], Maps]]]
# A photo with its prediction, or why it could not be read.
Outcome = tuple[np.ndarray, Prediction] | UserError

# Outlines are refined at up to this many pixels, and interpolated beyond. It bounds the memory.
WORKING_PIXELS = 4_200_000
# A CPU gains nothing from large batches, and several are held at a time.
_CPU_BATCH_PHOTOS, _GPU_BATCH_PHOTOS = 4, 32
_BATCH_PIXELS = 8_400_000


class Predictor:
    """Finds salient objects, and with an instance model tells them apart.

    >>> result = Predictor("instances")("photo.jpg")
    >>> result.saliency, result.mask, result.masks, result.scores, result.boxes
    """

    def __init__(
        self,
        model: str | Path = "objects",
        *,
        device: str = "auto",
        mask_threshold: float = 0.5,
        score_threshold: float | None = None,
        tta: bool = False,
        backbone: str | Path | None = None,
        eager: bool = False,
    ) -> None:
        """
        Args:
            model: "objects", "instances", either with "-fast", or a file that training wrote.
            device: "auto", "cpu", "cuda" or "cuda:N".
            mask_threshold: a pixel is in a mask where its probability is above this.
            score_threshold: instances that score less are left out. None takes the model's own.
            tta: average a ConnNet's cubes over a flip and several scales.
            backbone: a local copy of the pretrained backbone, in place of the hub's.
            eager: run plain float32 PyTorch, which starts sooner and runs slower.
        """
        self.model = Model.find(model, tta=tta, backbone=backbone)
        self.device = choose_device(str(device))
        self.mask_threshold, self.score_threshold = self.model.thresholds(
            mask_threshold, score_threshold
        )
        self._runtime = self._start_runtime(eager)
        self._lock = threading.Lock()  # a CUDA graph has one set of buffers

    @overload
    def __call__(self, images: ImageSource) -> Prediction: ...
    @overload
    def __call__(self, images: list[ImageSource]) -> list[Prediction]: ...
    def __call__(self, images: ImageSource | list[ImageSource]) -> Prediction | list[Prediction]:
        """Predict for a path, a PIL image or an RGB uint8 (H, W, 3) array, or a list of them."""
        if not isinstance(images, list | tuple):
            return self._start([read_image(images)])[0]()
        predictions = []
        for batch in self.batches(images):
            for outcome in batch:
                if isinstance(outcome, UserError):
                    raise outcome
                predictions.append(outcome[1])
        return predictions

    def batches(self, images: Iterable[ImageSource]) -> Iterator[list[Outcome]]:
        """The outcome for each image, in order and in bounded memory. A bad one stops nothing.

        While the model works on one batch, the next is decoded and the last is assembled.
        """
        size = _CPU_BATCH_PHOTOS if self.device == "cpu" else _GPU_BATCH_PHOTOS
        with ThreadPoolExecutor(thread_count()) as pool:
            decoding = (pool.map(_try_reading, batch) for batch in _split(images, size))
            started = (self._start_batch(list(batch), pool) for batch in _one_ahead(decoding))
            yield from map(list, _one_ahead(started))

    def _start_batch(
        self, photos: list[np.ndarray | UserError], pool: ThreadPoolExecutor
    ) -> Iterator[Outcome]:
        found = pool.map(call, self._start([p for p in photos if isinstance(p, np.ndarray)]))
        return (p if isinstance(p, UserError) else (p, next(found)) for p in photos)

    def _start_runtime(self, eager: bool) -> Runtime:
        weights, cfg = self.model.weights, self.model.cfg
        if self.device != "cpu" or eager or cfg.TEST.AUG.ENABLED or not cfg.MODEL.CONNNET.CANVAS:
            from conn_mask_rcnn.inference.torch_runtime import TorchRuntime

            return TorchRuntime(self.model.build_pipeline(), self.device, eager=eager)
        from conn_mask_rcnn.inference.onnx_runtime import (
            OnnxRuntime,
            cached_export_path,
            integer_weight_bits,
        )

        path = cached_export_path(weights)
        if not path.exists():
            from conn_mask_rcnn.inference.export import export_for_predictor

            print(f"Preparing {weights.stem} for this CPU, once: {path}", file=sys.stderr)
            bits = integer_weight_bits() if cfg.MODEL.INT8 else 32
            export_for_predictor(self.model.build_pipeline(), path, weight_bits=bits)
        return OnnxRuntime(path)

    def _start(self, photos: list[np.ndarray]) -> list[Callable[[], Prediction]]:
        thresholds = self.mask_threshold, self.score_threshold
        with self._lock:
            pending = self._runtime(list(map(_working_copy, photos)), *thresholds) if photos else []

        def finish(index: int) -> Prediction:
            height, width = photos[index].shape[:2]
            return assemble(pending[index](), (width, height), *thresholds)

        return [partial(finish, index) for index in range(len(photos))]


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each handed on once the next has been set going."""
    waiting = next(items, None)
    while waiting is not None:
        current, waiting = waiting, next(items, None)
        yield current


def _working_copy(photo: np.ndarray) -> np.ndarray:
    height, width = photo.shape[:2]
    if height * width <= WORKING_PIXELS:
        return photo
    scale = math.sqrt(WORKING_PIXELS / (height * width))
    size = math.ceil(width * scale), math.ceil(height * scale)
    return cv2.resize(photo, size, interpolation=cv2.INTER_AREA)


def _try_reading(source: ImageSource) -> np.ndarray | UserError:
    try:
        return read_image(source)
    except UserError as error:
        return error


def _split(images: Iterable[ImageSource], batch_size: int) -> Iterator[list[ImageSource]]:
    batch: list[ImageSource] = []
    total = 0
    for image in images:
        pixels = _count_pixels(image)
        if batch and (len(batch) == batch_size or total + pixels > _BATCH_PIXELS):
            yield batch
            batch, total = [], 0
        batch.append(image)
        total += pixels
    if batch:
        yield batch


def _count_pixels(source: ImageSource) -> int:
    """Without decoding. What cannot be read counts 0, and is reported when it is decoded."""
    if isinstance(source, np.ndarray):
        return source.size // 3
    if isinstance(source, Image.Image):
        return source.width * source.height
    if isinstance(source, str | os.PathLike):
        with suppress(UserError), open_image(source) as image:
            return image.width * image.height
    return 0
