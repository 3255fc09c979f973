"""Scoring a folder of saliency maps against a folder of masks."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from conn_mask_rcnn.datasets.convert.pairing import without_photos
from conn_mask_rcnn.datasets.names import NameIndex, images_by_name, without_extension
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.map_files import read_map
from conn_mask_rcnn.media.masks import read_binary_mask
from conn_mask_rcnn.metrics.boundary import boundary_f
from conn_mask_rcnn.metrics.maps import HALF, MapScore, resize_to_truth, score_map
from conn_mask_rcnn.metrics.structure import score_structure
from conn_mask_rcnn.parallel import map_in_threads
from conn_mask_rcnn.predict.ledger import refuse_mixed_pictures
from conn_mask_rcnn.problems import refuse_if_any

# From a uint8 (H, W) map and a bool (H, W) mask to named scores, which are averaged over images.
ExtraMetric = Callable[[np.ndarray, np.ndarray], dict[str, float]]


@dataclass(frozen=True)
class ScoredFile:
    """`name` is the ground truth's path inside its folder, without the extension."""

    name: str
    prediction_path: Path
    truth_path: Path
    score: MapScore
    extras: dict[str, float]


def score_folder(
    predictions: Path, truths: Path, *, boundary: bool = False, structure: bool = False
) -> Iterator[ScoredFile]:
    """Score every mask under `truths`, in order. A missing prediction is refused at the call."""
    pairs = _pair_with_predictions(predictions, truths)
    refuse_mixed_pictures((prediction for _, prediction, _ in pairs), predictions)

    @cache
    def are_binary() -> bool:
        """Levels of 0 and 1 are a mask if no map of the folder has more, and else a faint map."""
        return all(read_map(prediction).max() <= 1 for _, prediction, _ in pairs)

    extra_metrics: list[ExtraMetric] = [_score_boundary] if boundary else []
    extra_metrics += [score_structure] * structure

    def score_pair(pair: tuple[str, Path, Path]) -> ScoredFile:
        name, prediction_path, truth_path = pair
        truth = read_binary_mask(truth_path)
        prediction = resize_to_truth(read_map(prediction_path, are_binary), truth)
        extras = {k: v for metric in extra_metrics for k, v in metric(prediction, truth).items()}
        return ScoredFile(name, prediction_path, truth_path, score_map(prediction, truth), extras)

    return map_in_threads(score_pair, pairs)


def _score_boundary(prediction: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    return {"boundary_f": boundary_f(prediction >= HALF, truth)}


def _pair_with_predictions(predictions: Path, truths: Path) -> list[tuple[str, Path, Path]]:
    masks = without_photos(images_by_name(truths))
    if not masks:
        raise UserError(f"{truths}: there are no ground-truth masks in this folder")
    index = NameIndex(without_photos(images_by_name(predictions)).items())
    pairs, problems = [], []
    for name, mask in masks.items():
        matches = index.find(name)
        if len(matches) == 1:
            pairs.append((without_extension(name), matches[0], mask))
        else:
            problems.append(f"{mask}: {' or '.join(map(str, matches)) or 'no prediction'}")
    uses = Counter(prediction for _, prediction, _ in pairs)
    problems += [f"{mask}: shares {found}" for _, found, mask in pairs if uses[found] > 1]
    hint = f" (did you mean {predictions / 'map'}?)" if (predictions / "map").is_dir() else ""
    refuse_if_any(problems, f"predictions are missing or ambiguous in {predictions}{hint}")
    return pairs
