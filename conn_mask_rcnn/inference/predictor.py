"""The Python interface for finding salient objects in photos."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import call
from pathlib import Path
from typing import TypeVar, overload

import cv2
import numpy as np
from PIL import Image

from conn_mask_rcnn.data.decoding import open_image
from conn_mask_rcnn.data.images import ImageSource, Photo, read_photo
from conn_mask_rcnn.data.parallel import thread_count
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.devices import choose_device
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.inference.prediction import Maps, Prediction, assemble
from conn_mask_rcnn.memory import return_freed_memory

Item = TypeVar("Item")
# It takes photos, the two thresholds, and whether to free its scratch memory afterwards.
Runtime = Callable[[Sequence[np.ndarray], float, float, bool], list[Callable[[], Maps]]]
# A photo with its prediction, or why it could not be read.
Outcome = tuple[np.ndarray, Prediction] | UserError
Found = tuple[Photo, Prediction]

# Outlines are refined at up to this many pixels, and interpolated beyond. It bounds the memory.
WORKING_PIXELS = 4_200_000
# A CPU gains nothing from large batches, and several are held at a time.
_CPU_BATCH_PHOTOS, _GPU_BATCH_PHOTOS = 4, 32
_BATCH_PIXELS = 8_400_000
# Beyond this, a photo is the only one in memory.
_GIANT_PIXELS = 30_000_000
_ONE_IMAGE = str, os.PathLike, Image.Image, np.ndarray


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
        config_file: str | Path | None = None,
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
            config_file: for a .pth file of Detectron2's trainer, if no config.yaml is beside it.
        """
        self.model = Model.find(model, tta=tta, backbone=backbone, config_file=config_file)
        self.device = choose_device(str(device))
        self.mask_threshold, self.score_threshold = self.model.thresholds(
            mask_threshold, score_threshold
        )
        self.eager = eager
        self._runtime = self._start_runtime()
        self._lock = threading.Lock()  # a CUDA graph has one set of buffers

    @property
    def class_names(self) -> tuple[str, ...]:
        """What the numbers in `Prediction.classes` stand for."""
        return self.model.class_names

    @overload
    def __call__(self, images: ImageSource) -> Prediction: ...
    @overload
    def __call__(self, images: list[ImageSource]) -> list[Prediction]: ...
    def __call__(self, images: ImageSource | list[ImageSource]) -> Prediction | list[Prediction]:
        """Predict for a path, a PIL image or an RGB uint8 (H, W, 3) array, or a list of them."""
        if not isinstance(images, list | tuple):
            return self._start([read_photo(images)], full_size=True)[0]()
        predictions = []
        for batch in self.batches(images):
            for outcome in batch:
                if isinstance(outcome, UserError):
                    raise outcome
                predictions.append(outcome[1])
        return predictions

    def batches(self, images: Iterable[ImageSource]) -> Iterator[list[Outcome]]:
        """The outcome for each image, in order and in bounded memory. A bad one stops nothing."""
        for batch in self._batches(images, full_size=True):
            yield [o if isinstance(o, UserError) else (o[0].flattened(), o[1]) for o in batch]

    def working_batches(self, images: Iterable[ImageSource]) -> Iterator[list[Found | UserError]]:
        """Like `batches`, but a prediction stays at no more than WORKING_PIXELS."""
        return self._batches(images, full_size=False)

    def _batches(
        self, images: Iterable[ImageSource], *, full_size: bool
    ) -> Iterator[list[Found | UserError]]:
        """While the model works on one batch, the next is decoded and the last is assembled."""
        images = [images] if isinstance(images, _ONE_IMAGE) else images
        size = _CPU_BATCH_PHOTOS if self.device == "cpu" else _GPU_BATCH_PHOTOS
        with ThreadPoolExecutor(thread_count()) as pool:

            def start(decoded: Iterable[Photo | UserError]) -> Iterator[Found | UserError]:
                photos = list(decoded)
                readable = [photo for photo in photos if isinstance(photo, Photo)]
                found = pool.map(call, self._start(readable, full_size=full_size))
                return (p if isinstance(p, UserError) else (p, next(found)) for p in photos)

            for are_giant, run in groupby(_split(images, size), lambda batch: is_giant(batch[1])):
                ahead = iter if are_giant else _one_ahead
                decoding = (pool.map(_try_reading, batch) for batch, _ in run)
                yield from map(list, ahead(map(start, ahead(decoding))))

    def _start_runtime(self) -> Runtime:
        model, cfg = self.model, self.model.cfg
        if self.device != "cpu" or self.eager or cfg.TEST.AUG.ENABLED or not model.kind.has_canvas:
            from conn_mask_rcnn.inference.torch_runtime import TorchRuntime

            return TorchRuntime(model.build_pipeline(), self.device, eager=self.eager)
        from conn_mask_rcnn.inference.onnx_runtime import OnnxRuntime, graph_of

        return OnnxRuntime(graph_of(model))

    def _start(self, photos: list[Photo], *, full_size: bool) -> list[Callable[[], Prediction]]:
        thresholds = self.mask_threshold, self.score_threshold
        if has_giant := any(is_giant(photo.pixels.size // 3) for photo in photos):
            return_freed_memory()  # that of the decoder
        copies = list(map(_working_copy, photos))
        with self._lock:
            pending = self._runtime(copies, *thresholds, has_giant) if photos else []

        def finish(index: int) -> Prediction:
            height, width = (photos[index].pixels if full_size else copies[index]).shape[:2]
            return assemble(pending[index](), (width, height), *thresholds, photos[index].alpha)

        return [partial(finish, index) for index in range(len(photos))]


def is_giant(pixels: int) -> bool:
    return pixels > _GIANT_PIXELS


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each handed on once the next has been set going."""
    waiting = next(items, None)
    while waiting is not None:
        current, waiting = waiting, next(items, None)
        yield current


def _working_copy(photo: Photo) -> np.ndarray:
    height, width = photo.pixels.shape[:2]
    if height * width > WORKING_PIXELS:
        scale = math.sqrt(WORKING_PIXELS / (height * width))
        size = math.ceil(width * scale), math.ceil(height * scale)
        shrink = partial(cv2.resize, dsize=size, interpolation=cv2.INTER_AREA)
        photo = Photo(shrink(photo.pixels), None if photo.alpha is None else shrink(photo.alpha))
    return photo.flattened()


def _try_reading(source: ImageSource) -> Photo | UserError:
    try:
        return read_photo(source)
    except UserError as error:
        return UserError(*error.args)  # a new one, which holds no frames with pixels


def _split(images: Iterable[ImageSource], size: int) -> Iterator[tuple[list[ImageSource], int]]:
    """Batches of up to `size` images, each with its number of pixels."""
    batch: list[ImageSource] = []
    total = 0
    for image in images:
        pixels = _count_pixels(image)
        if batch and (len(batch) == size or total + pixels > _BATCH_PIXELS):
            yield batch, total
            batch, total = [], 0
        batch.append(image)
        total += pixels
    if batch:
        yield batch, total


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
