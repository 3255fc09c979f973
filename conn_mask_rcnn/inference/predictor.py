"""The Python interface for finding salient objects in photos and videos."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, overload

import cv2
import numpy as np

from conn_mask_rcnn.errors import UserError, needing_extras
from conn_mask_rcnn.inference.assembly import Settings, assemble, network_level
from conn_mask_rcnn.inference.batching import detached, is_giant, one_ahead, split_batches
from conn_mask_rcnn.inference.devices import choose_device
from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.inference.prediction import Prediction
from conn_mask_rcnn.inference.temporal_smoothing import steady
from conn_mask_rcnn.matting.pyramid import build_pyramid
from conn_mask_rcnn.media.images import ImageSource, Photo, is_one_image, read_photo
from conn_mask_rcnn.memory import return_freed_memory
from conn_mask_rcnn.parallel import MAX_THREADS, allowed_threads, worker_pool

# It takes photos and the two thresholds.
Runtime = Callable[[Sequence[np.ndarray], float, float], list[Callable[[], Maps]]]
# A photo with its prediction, or why it could not be read.
Outcome = tuple[np.ndarray, Prediction] | UserError

# A CPU gains nothing from large batches, and several are held at a time.
_CPU_BATCH_PHOTOS, _GPU_BATCH_PHOTOS = 4, 32


class _Decoded(NamedTuple):
    photo: Photo
    levels: list[np.ndarray]


class Predictor:
    """Finds salient objects, and with an instance model tells them apart.

    Threads may share one, and it can be pickled for a process that can open the same model.

    >>> result = Predictor("instances")("photo.jpg")
    >>> result.mask, result.masks, result.scores, result.boxes, result.alpha, result.cutout()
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
        threads: int | None = None,
        refine_edges: bool | None = None,
    ) -> None:
        """
        Args:
            model: "objects", "instances", either with "-fast", or a file that training wrote.
            device: "auto", "cpu", "cuda" or "cuda:N".
            mask_threshold: a pixel is in a mask where its probability is above this.
            score_threshold: instances that score less are left out. None takes the model's own.
            tta: average a ConnNet's cubes over a flip and several scales.
            backbone: a local copy of the pretrained backbone, in place of the hub's.
            eager: run plain float32 PyTorch, which is the reference and slower.
            config_file: for a .pth file of Detectron2's trainer, if no config.yaml is beside it.
            threads: None follows OMP_NUM_THREADS, the process's cores and a container's quota.
            refine_edges: in a photo of over 0.5 MP, masks follow the matte. None asks the model.
        """
        if threads is not None and threads < 1:
            raise UserError(f"threads is {threads}: it must be at least 1")
        with needing_extras():
            self.model = Model.find(model, tta=tta, backbone=backbone, config_file=config_file)
            self.device = choose_device(str(device))
            self.mask_threshold, self.score_threshold = self.model.thresholds(
                mask_threshold, score_threshold
            )
            self.eager = eager
            own_refining = self.model.cfg.TEST.REFINE_EDGES
            self.refine_edges = own_refining if refine_edges is None else refine_edges
            self.threads = threads or min(allowed_threads(), MAX_THREADS)
            self._runtime = self._start_runtime(threads or allowed_threads())
        is_named = isinstance(model, str) and not Path(model).exists()
        self._arguments: dict[str, Any] = {
            "model": model if is_named else self.model.weights.absolute(),
            "backbone": backbone and Path(backbone).absolute(),
            "device": device,
            "tta": tta,
            "eager": eager,
            "threads": threads,
        }

    def __reduce__(self) -> tuple[Callable[[], "Predictor"], tuple[()]]:
        """Only the arguments travel. The receiver chooses its own device and threads."""
        current = "mask_threshold", "score_threshold", "refine_edges"
        return partial(type(self), **self._arguments, **{n: getattr(self, n) for n in current}), ()

    @property
    def class_names(self) -> tuple[str, ...]:
        """What the numbers in `Prediction.classes` stand for."""
        return self.model.class_names

    @overload
    def __call__(self, images: ImageSource) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: Iterable[ImageSource]) -> list[Prediction]: ...
    def __call__(self, images: Any) -> Prediction | list[Prediction]:
        """For a path, bytes, an open file, a PIL image or an RGB uint8 (H, W, 3) array.

        Any iterable of those gives a list.
        """
        if is_one_image(images) or not isinstance(images, Iterable):
            decoded = _decode(detached(images))
            return self._assemble(decoded, self._start([decoded])[0])
        return list(_or_raise(self._batches(images, self._assemble)))

    def batches(self, images: Iterable[ImageSource]) -> Iterator[list[Outcome]]:
        """The outcome for each image, in order and in bounded memory. A bad one stops nothing."""
        for batch in self._batches(images, self._assemble):
            yield [
                o if isinstance(o, UserError) else (o.subject.photo.flattened(), o) for o in batch
            ]

    def working_batches(
        self, images: Iterable[ImageSource]
    ) -> Iterator[list[Prediction | UserError]]:
        """Like `batches`, but the masks of a large photo stay smaller than it."""
        return self._batches(images, partial(self._assemble, full_size=False))

    def for_cutouts(self) -> "Predictor":
        """One that gives the same cut-outs, and spends no time on the outline of `mask`."""
        twin = object.__new__(type(self))  # `copy` would load the model again
        vars(twin).update(vars(self))
        # Instances are cut out along their masks.
        twin.refine_edges = self.refine_edges and self.model.kind.finds_instances
        return twin

    def from_maps(self, image: ImageSource, maps: Maps) -> Prediction:
        """For a photo at any size, from what the network found in it before. It does not run."""
        return self._assemble(_decode(image), lambda: maps)

    def video(self, frames: str | os.PathLike[str] | Iterable[ImageSource]) -> Iterator[Prediction]:
        """For each frame of a clip's file, or of frames in their order, in bounded memory.

        Masks are steadied over nearby frames, and instances have `ids`.
        """
        if isinstance(frames, str | os.PathLike):
            with needing_extras():
                from conn_mask_rcnn.media.video import read_frames
            frames = (frame.picture for frame in read_frames(Path(frames)))
        found = self._batches(frames, lambda decoded, maps: (decoded, decoded.levels[0], maps()))
        for decoded, maps in steady(_or_raise(found), self.score_threshold):
            yield assemble(maps, decoded.photo, decoded.levels, self._settings)

    @property
    def _settings(self) -> Settings:
        thresholds = self.mask_threshold, self.score_threshold
        return Settings(*thresholds, self.refine_edges, self.threads, self.model.kind.divides_mask)

    def _batches(
        self, images: Iterable[ImageSource], finish: Callable[[_Decoded, Callable[[], Maps]], Any]
    ) -> Iterator[list[Any]]:
        """While the model works on one batch, the next is decoded and the last is finished."""
        sources: Any = [images] if is_one_image(images) else images
        size = _CPU_BATCH_PHOTOS if self.device == "cpu" else _GPU_BATCH_PHOTOS
        with worker_pool(self.threads) as pool:

            def start(decoding: Iterable[_Decoded | UserError]) -> Iterator[Any]:
                decoded = list(decoding)
                readable = [each for each in decoded if isinstance(each, _Decoded)]
                found = pool.map(finish, readable, self._start(readable))
                return (each if isinstance(each, UserError) else next(found) for each in decoded)

            for are_giant, run in groupby(split_batches(sources, size), lambda b: is_giant(b[1])):
                ahead = iter if are_giant else one_ahead
                decoding = (pool.map(_try_decoding, batch) for batch, _ in run)
                finishing = (start(batch) for batch in ahead(decoding))
                for batch in ahead(finishing):
                    yield list(batch)

    def _start_runtime(self, thread_limit: int) -> Runtime:
        """OpenCV's and PyTorch's threads are the whole process's, so they are only ever lowered."""
        model, cfg = self.model, self.model.cfg
        if cv2.getNumThreads() > thread_limit:
            cv2.setNumThreads(thread_limit)
        if self.device != "cpu" or self.eager or cfg.TEST.AUG.ENABLED or not model.kind.has_canvas:
            import torch

            from conn_mask_rcnn.inference.torch_runtime import TorchRuntime

            if torch.get_num_threads() > thread_limit:
                torch.set_num_threads(thread_limit)
            return TorchRuntime(model.build_pipeline(), self.device, eager=self.eager)
        from conn_mask_rcnn.onnx.runtime import OnnxRuntime, graph_of

        return OnnxRuntime(graph_of(model, self.threads), self.threads)

    def _start(self, batch: list[_Decoded]) -> list[Callable[[], Maps]]:
        canvas = self.model.cfg.MODEL.CONNNET.CANVAS if self.model.kind.has_canvas else 0
        photos = [network_level(each.levels, canvas) for each in batch]
        return self._runtime(photos, self.mask_threshold, self.score_threshold) if photos else []

    def _assemble(
        self, decoded: _Decoded, maps: Callable[[], Maps], *, full_size: bool = True
    ) -> Prediction:
        return assemble(maps(), *decoded, self._settings, full_size=full_size)


def _decode(source: ImageSource) -> _Decoded:
    photo = read_photo(source)
    decoded = _Decoded(photo, build_pyramid(photo))
    if is_giant(photo.pixels.size // 3):
        return_freed_memory()  # that of the decoder
    return decoded


def _try_decoding(source: ImageSource) -> _Decoded | UserError:
    try:
        return _decode(source)
    except UserError as error:
        return UserError(*error.args)  # a new one, which holds no frames with pixels


def _or_raise(batches: Iterable[list[Any]]) -> Iterator[Any]:
    for batch in batches:
        for outcome in batch:
            if isinstance(outcome, UserError):
                raise outcome
            yield outcome
