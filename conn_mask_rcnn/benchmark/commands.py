"""The time and memory of whole commands, start-up included."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import cv2
import numpy as np
from huggingface_hub.constants import HF_HOME

from conn_mask_rcnn.benchmark.rows import Reading, Row, absolute, ratio, speedup
from conn_mask_rcnn.benchmark.timing import time_connnet, time_python
from conn_mask_rcnn.benchmark.workload import LARGE, SMALL, Labelled, Workload
from conn_mask_rcnn.checkpoints.zoo import SMALL_MODELS
from conn_mask_rcnn.datasets.storage import split_path
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.media.encoding import write_picture
from conn_mask_rcnn.media.listing import list_images
from conn_mask_rcnn.media.map_files import read_map
from conn_mask_rcnn.parallel import map_in_threads

_DUTS_TE, _DUTS_TR = 5019, 10553
_HEIGHTS_BY_MEGAPIXELS = {12: 3000, 50: 6124}
_DETECTIONS_PER_OBJECT = 5


def predict_folder(work: Workload) -> Iterator[Row]:
    files = work.duts_or_scenes("TE", _DUTS_TE)
    ours = _predict(work, "objects-fast", files.images, "--save", "map")
    name = f"{work.place}, connnet predict, objects-fast, JPEGs to PNG maps"
    yield absolute(name, ours, str(files))


def show_help(work: Workload) -> Iterator[Row]:
    ours = time_connnet("--help", repeats=work.rounds)
    yield absolute("connnet --help", ours)


def predict_one(work: Workload) -> Iterator[Row]:
    for model in SMALL_MODELS:
        ours = _predict(work, model, work.scene_files(1).images, repeats=work.rounds)
        name = f"connnet predict, {model}, one photo from a cold process"
        yield absolute(name, ours)


def predict_first(work: Workload) -> Iterator[Row]:
    """With the backbone downloaded, and nothing else in a cache."""
    photos = work.scene_files(1).images
    for model in ("objects", "instances"):
        cache = {"XDG_CACHE_HOME": mkdtemp(dir=work.scratch), "HF_HOME": HF_HOME}
        ours = _predict(work, model, photos, environment=cache)
        yield absolute(f"connnet predict, {model}, one photo for the first time", ours)


def predict_huge(work: Workload) -> Iterator[Row]:
    for megapixels, height in _HEIGHTS_BY_MEGAPIXELS.items():
        photo = work.scene_files(1, height, exact=True).images
        for model, kinds in (
            ("objects", ["map", "mask"]),
            ("objects", ["cutout"]),
            ("instances", ["map", "mask", "instances"]),
            ("instances", ["cutout", "overlay"]),
        ):
            ours = _predict(work, model, photo, "--save", *kinds)
            name = f"connnet predict, {model}, {megapixels} MP to {', '.join(kinds)}"
            yield Row(name, _memory(ours).value, "MB", ours)


def convert_duts(work: Workload) -> Iterator[Row]:
    files = work.duts_or_scenes("TR", _DUTS_TR)
    yield absolute("connnet convert", _convert(files), str(files))


def evaluate_maps(work: Workload) -> Iterator[Row]:
    if find_spec("py_sod_metrics") is None:
        raise ModuleNotFoundError("It needs PySODMetrics.", name="py_sod_metrics")
    sets = {
        "": work.duts_or_scenes("TE", 1000),
        ", 2 MP": work.scene_files(work.count(40), LARGE),
    }
    for size, files in sets.items():
        folders = _blurred_maps(work, files), files.masks
        ours = time_connnet("evaluate", "maps", *folders)
        peer = time_python("PySODMetrics", "-m", f"{__package__}.pysodmetrics", *folders)
        yield speedup(f"connnet evaluate maps{size}", ours, peer, str(files))


def tenfold(work: Workload) -> Iterator[Row]:
    """Only `predict` keeps its memory: the others hold the annotations."""
    commands: dict[str, tuple[int, Callable[[Labelled], Reading]]] = {
        "predict": (100, lambda files: _predict(work, "objects-fast", files.images)),
        "convert": (500, _convert),
        "evaluate maps": (
            500,
            lambda files: time_connnet("evaluate", "maps", _blurred_maps(work, files), files.masks),
        ),
        "evaluate instances": (500, lambda files: _evaluate_instances(work, files)),
    }
    for command, (count, run) in commands.items():
        few, many = (
            replace(run(work.scene_files(images, SMALL)), label=f"{images:,} images")
            for images in (work.count(count), 10 * work.count(count))
        )
        name = f"connnet {command}, ten times the images"
        yield ratio(f"{name}: time", many, few)
        yield ratio(f"{name}: memory", _memory(many), _memory(few))


def _memory(reading: Reading) -> Reading:
    assert reading.peak_bytes is not None
    return Reading(reading.label, reading.peak_bytes / 1e6, "MB")


def _predict(work: Workload, model: str, photos: Path, *options: str, **timing: Any) -> Reading:
    if work.device == "cpu":
        Predictor(work.models[model], device="cpu")  # its export is cached once, and not timed
    choices = "--model", work.models[model], "--device", work.device
    output = mkdtemp(dir=work.scratch)
    return time_connnet(
        "predict", photos, *choices, "--output", output, "--overwrite", *options, **timing
    )


def _convert(files: Labelled) -> Reading:
    return time_connnet("convert", files.kind, files.images, files.masks, "--name", "timed")


def _blurred_maps(work: Workload, files: Labelled) -> Path:
    """A folder of imperfect soft maps, made from the true masks."""
    folder = Path(mkdtemp(dir=work.scratch))

    def write(path: Path) -> None:
        mask = (read_map(path) > 0).view(np.uint8) * 255
        write_picture(folder / path.name, cv2.blur(np.roll(mask, 3, axis=1), (15, 15)))

    list(map_in_threads(write, list_images(files.masks)))
    return folder


def _evaluate_instances(work: Workload, files: Labelled) -> Reading:
    """The results repeat each true instance at several scores."""
    _convert(files)
    truths, results = split_path("timed", "all"), work.scratch / "results.json"
    labels = json.loads(truths.read_bytes())["annotations"] * _DETECTIONS_PER_OBJECT
    scores = np.random.default_rng(0).random(len(labels)).tolist()
    results.write_text(json.dumps([a | {"score": s} for a, s in zip(labels, scores, strict=True)]))
    return time_connnet("evaluate", "instances", results, truths)
