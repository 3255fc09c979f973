"""The speed of prediction from Python, from arrays or files to arrays."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from conn_mask_rcnn.benchmark.mattes import HEIGHTS_BY_MEGAPIXELS
from conn_mask_rcnn.benchmark.rows import Reading, Row, ratio, speedup
from conn_mask_rcnn.benchmark.timing import Call, race
from conn_mask_rcnn.benchmark.workload import LARGE, SMALL, Workload, scene
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.media.listing import list_images


class _Case(NamedTuple):
    name: str
    photos: list[np.ndarray]
    batched: bool = False


def instances_on_gpu(work: Workload) -> Iterator[Row]:
    photos = work.photos(16, SMALL)
    frames = work.photos(16, SMALL, exact=True)
    return _instances_against_stock(
        work,
        ["instances"],  # a GPU waits for the host, so instances-fast gains it little
        _Case("batch 1", photos[:8]),
        _Case("batch 1", work.photos(4, LARGE)),
        _Case(f"batch {len(photos)} of varied sizes", photos, batched=True),
        _Case(f"batch {len(frames)} of one size", frames, batched=True),
    )


def instances_on_cpu(work: Workload) -> Iterator[Row]:
    return _instances_against_stock(
        work,
        ["instances", "instances-fast"],
        _Case("batch 1", work.photos(3, SMALL)),
        _Case("batch 1", work.photos(2, LARGE)),
    )


def _instances_against_stock(work: Workload, models: list[str], *cases: _Case) -> Iterator[Row]:
    """The peer takes as many pixels as the first model, and outlines only what scores well."""
    from conn_mask_rcnn.benchmark import stock

    ours = {model: Predictor(work.models[model], device=work.device) for model in models}
    size = stock.size_like(ours[models[0]].model.cfg.MODEL.CONNNET.CANVAS)
    tuned = {"MODEL.ROI_HEADS.SCORE_THRESH_TEST": 0.3}
    peers = {
        label: stock.StockPredictor(stock.rcnn_config(work, "mask_rcnn", size | settings))
        for label, settings in (("stock", tuned), ("stock defaults", stock.DEFAULT_SETTINGS))
    }
    note = stock.weights_note(work, "mask_rcnn")
    for case, photos, batched in cases:
        calls = {model: _predicting(ours[model], photos, batched=batched) for model in models}
        calls |= {label: peer.call(photos, batched=batched) for label, peer in peers.items()}
        calls["stock with AMP"] = peers["stock"].call(photos, batched=batched, amp=True)
        *readings, plain, defaults, amp = race(calls, work.device, work.rounds, len(photos))
        best, other = sorted([plain, amp], key=lambda reading: reading.value)
        megapixels = np.mean([photo.size / 3e6 for photo in photos])
        for reading in readings:
            name = f"{work.place}, {reading.label}, {case}, {megapixels:.1f} MP"
            mine = replace(reading, label="Predictor")
            yield speedup(name, mine, best, note)
            yield from (speedup(name, mine, peer, note=note) for peer in (other, defaults))


def _predicting(predictor: Predictor, photos: list[np.ndarray], *, batched: bool) -> Call:
    return lambda: predictor([*photos]) if batched else [predictor(photo) for photo in photos]


def conn_mask_rcnn(work: Workload) -> Iterator[Row]:
    from conn_mask_rcnn.benchmark import stock

    photos = work.photos(4 if work.device == "cpu" else 8, SMALL)
    configs = {
        "as shipped": stock.rcnn_config(work, "conn_mask_rcnn", {}),
        "stock defaults": stock.rcnn_config(work, "mask_rcnn", stock.DEFAULT_SETTINGS),
    }
    configs["zoo"] = stock.rcnn_config(work, "zoo/conn-mask-rcnn", {})
    calls = {
        label: stock.StockPredictor(cfg).call(photos, batched=False)
        for label, cfg in configs.items()
    }
    ours, peer, zoo = race(calls, work.device, work.rounds, len(photos))
    note = stock.weights_note(work, "conn_mask_rcnn", "mask_rcnn")
    yield speedup(f"{work.place}, conn_mask_rcnn.yaml, DefaultPredictor", ours, peer, note)
    plain = replace(ours, label="conn_mask_rcnn.yaml")
    yield speedup(f"{work.place}, conn-mask-rcnn, DefaultPredictor", zoo, plain, note)


def cube_to_mask(work: Workload) -> Iterator[Row]:
    """The paper's ConnNet, whose time does not depend on its weights."""
    from conn_mask_rcnn.config import get_config
    from conn_mask_rcnn.inference.torch_runtime import TorchRuntime
    from conn_mask_rcnn.networks.object_net import ObjectNet
    from conn_mask_rcnn.networks.pipeline import Pipeline

    cfg = get_config("connnet_fpn")
    network = ObjectNet.from_config(cfg, pretrained=False)
    runtime = TorchRuntime(Pipeline.from_config(cfg, network), work.device)
    photo = scene(0, SMALL, exact=True)[0]
    with torch.no_grad():
        cube = network.cube(torch.tensor(photo, device=work.device).permute(2, 0, 1)[None].float())
    calls: dict[str, Call] = {
        "cube to mask": lambda: network.links.decode(cube).sigmoid() > 0.5,
        "inference": lambda: runtime([photo], 0.5, 0.5)[0](),
    }
    part, whole = race(calls, work.device, 3 * work.rounds)
    name = f"{work.place}, cube to mask as a share of connnet_fpn.yaml's inference"
    yield Row(name, 100 * part.value / whole.value, "%", part, whole)


def objects_fast(work: Workload) -> Iterator[Row]:
    model = work.models["objects-fast"]
    fast, eager = (Predictor(model, device=work.device, eager=eager) for eager in (False, True))
    pipeline = eager.model.build_pipeline()
    for height in (SMALL, LARGE):
        photo = scene(0, height, exact=True)[0]
        calls = {"Predictor": partial(fast, photo), "eager=True": partial(eager, photo)}
        small = pipeline.shrink(torch.tensor(photo).permute(2, 0, 1)[None].float()).contiguous()
        forward = (
            {"eager forward pass": partial(pipeline.network, small)} if height == SMALL else {}
        )
        ours, whole, *bare = race({**calls, **forward}, work.device, 5 * work.rounds)
        name = f"{work.place}, objects-fast, {photo.shape[1]} x {height}"
        yield from (speedup(name, ours, peer) for peer in bare)
        yield speedup(name, ours, whole)


def large_jpegs(work: Workload) -> Iterator[Row]:
    """From a file to its masks, against the least that it takes: decoding and a small photo."""
    count = work.count(4)
    small = [scene(seed, SMALL, exact=True)[0] for seed in range(count)]
    for model in ("objects-fast", "instances-fast"):
        predictor = Predictor(work.models[model], device="cpu")
        for megapixels, height in HEIGHTS_BY_MEGAPIXELS.items():
            scenes = work.scene_files(count, height // (8 if work.quick else 1), exact=True)
            files = list_images(scenes.images)
            calls = {
                "Predictor": partial(_one_by_one, predictor, files),
                "decoding": partial(_one_by_one, _decoded, files),
                "small": partial(_one_by_one, predictor, small),
            }
            ours, decoding, least = race(calls, "cpu", work.rounds, count, warmups=1)
            floor = Reading("decoding + 0.1 MP", decoding.value + least.value, ours.unit)
            name = f"CPU, {model}, from a {megapixels} MP JPEG to its masks"
            yield ratio(
                name, ours, floor, f"{scenes}; Pillow decodes one in {decoding.value:.0f} ms"
            )


def _one_by_one[Item](call: Callable[[Item], object], items: list[Item]) -> None:
    for item in items:
        call(item)


def _decoded(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image)
