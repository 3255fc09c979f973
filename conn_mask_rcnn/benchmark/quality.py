"""What the models get right beyond the datasets: outlines in large photos, and empty results."""

from collections.abc import Iterator
from statistics import mean

from conn_mask_rcnn.benchmark import backgrounds
from conn_mask_rcnn.benchmark.rows import Reading, Row, difference
from conn_mask_rcnn.benchmark.workload import Workload, scene
from conn_mask_rcnn.checkpoints.zoo import SMALL_MODELS
from conn_mask_rcnn.inference import Prediction, Predictor
from conn_mask_rcnn.metrics.boundary import boundary_f

_TWELVE_MP_HEIGHT = 3000
# The usual tolerance is 37 pixels at 12 MP, which would hide the blocks of a small map.
_TOLERANCE_PIXELS = 2


def outlines(work: Workload) -> Iterator[Row]:
    scenes = [scene(seed, _TWELVE_MP_HEIGHT, exact=True) for seed in range(work.count(6))]
    for model in ("objects", "objects-fast"):
        readings = []
        for label, refine in (("Predictor", True), ("refine_edges=False", False)):
            predictor = Predictor(work.models[model], device=work.device, refine_edges=refine)
            scores = (
                boundary_f(predictor(p).mask, ids > 0, _TOLERANCE_PIXELS) for p, ids in scenes
            )
            readings.append(Reading(label, mean(scores)))
        name = f"{model}, gain in boundary F within {_TOLERANCE_PIXELS} pixels at 12 MP"
        yield difference(name, readings[0], readings[1], f"{len(scenes)} generated photos")


def empty_results(work: Workload) -> Iterator[Row]:
    count = work.count(40)
    kinds = {
        "skies": list(backgrounds.skies(count)),
        "walls": list(backgrounds.walls(count)),
        "textures": list(backgrounds.texture_crops(count)),
    }
    if work.duts:
        sample = work.duts_or_scenes("TE", 100)
        kinds["crops of DUTS-TE"] = list(backgrounds.object_free_crops(sample))
    for model in SMALL_MODELS:
        predictor = Predictor(work.models[model], device=work.device)
        empty = {
            kind: sum(_is_empty(predictor(p)) for p in photos) for kind, photos in kinds.items()
        }
        share = 100 * sum(empty.values()) / sum(map(len, kinds.values()))
        note = ", ".join(f"{kind} {empty[kind]}/{len(photos)}" for kind, photos in kinds.items())
        yield Row(f"{model}, object-free images that come out empty", share, "%", note=note)


def _is_empty(found: Prediction) -> bool:
    return not found.mask.any() and (found.masks is None or not len(found.masks))
