"""How right and how steady the masks of a video are, on DAVIS 2016's validation clips."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

from conn_mask_rcnn.benchmark.rows import NotMeasured, Reading, Row, difference
from conn_mask_rcnn.benchmark.workload import Workload
from conn_mask_rcnn.inference import Prediction, Predictor
from conn_mask_rcnn.media.listing import list_images
from conn_mask_rcnn.media.map_files import read_map

_JUMP = 0.1
# The settings of the steadying were chosen on so many clips, the first by name.
_TUNING_CLIPS = 5


def steadiness(work: Workload) -> Iterator[Row]:
    if work.davis is None:
        raise NotMeasured("It needs --davis.")
    predictor = Predictor(work.models["objects-fast"], device=work.device)
    steady, plain = [], []
    for truths in sorted((work.davis / "Annotations/480p").iterdir()):
        frames = list_images(work.davis / "JPEGImages/480p" / truths.name)
        steady.append(_overlaps(predictor.video(frames), truths))
        plain.append(_overlaps(map(predictor, frames), truths))
    for which, part in (("all", np.s_[:]), ("all but the first five", np.s_[_TUNING_CLIPS:])):
        if clips := len(steady[part]):
            ways = {"Predictor.video": steady[part], "frame by frame": plain[part]}
            note = f"{which}: {clips} clips of DAVIS"
            means = (Reading(way, fmean(map(np.mean, ious))) for way, ious in ways.items())
            yield difference("objects-fast, mean IoU (J)", next(means), next(means), note)
            jumps = (Reading(way, sum(map(_count_jumps, ious))) for way, ious in ways.items())
            yield difference(
                f"objects-fast, jumps of over {_JUMP} in IoU", next(jumps), next(jumps), note
            )


def _overlaps(predictions: Iterable[Prediction], truths: Path) -> list[float]:
    masks = (read_map(path) > 0 for path in list_images(truths))
    pairs = zip((found.mask for found in predictions), masks, strict=True)
    return [np.sum(a & b) / union if (union := np.sum(a | b)) else 1.0 for a, b in pairs]


def _count_jumps(overlaps: list[float]) -> int:
    return int(np.sum(np.abs(np.diff(overlaps)) > _JUMP))
