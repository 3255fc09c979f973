"""Scoring a folder of saliency maps against a folder of masks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from conn_mask_rcnn.datasets.convert.pairing import without_photos
from conn_mask_rcnn.datasets.names import NameIndex, images_by_name, without_extension
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.map_files import read_map
from conn_mask_rcnn.media.masks import read_binary_mask
from conn_mask_rcnn.metrics.maps import MapScore, score_map
from conn_mask_rcnn.parallel import map_in_threads
from conn_mask_rcnn.predict.ledger import refuse_mixed_pictures
from conn_mask_rcnn.problems import refuse_if_any


@dataclass(frozen=True)
class ScoredFile:
    """`name` is the ground truth's path inside its folder, without the extension."""

    name: str
    prediction_path: Path
    truth_path: Path
    score: MapScore


def score_folder(
    predictions: Path, truths: Path, *, boundary: bool = False
) -> Iterator[ScoredFile]:
    """Score the map of every mask, in order. A missing map is refused at the call.

    Args:
        predictions: the folder of saliency maps.
        truths: the folder of true masks, which have the maps' names.
        boundary: whether to give `boundary_f` too.
    """
    pairs = _pair_with_predictions(predictions, truths)
    refuse_mixed_pictures((prediction for _, prediction, _ in pairs), predictions)

    @cache
    def are_binary() -> bool:
        """Levels of 0 and 1 are a mask if no map of the folder has more, and else a faint map."""
        return all(read_map(prediction).max() <= 1 for _, prediction, _ in pairs)

    def score_pair(pair: tuple[str, Path, Path]) -> ScoredFile:
        name, prediction_path, truth_path = pair
        prediction, truth = read_map(prediction_path, are_binary), read_binary_mask(truth_path)
        score = score_map(prediction, truth, boundary=boundary)
        return ScoredFile(name, prediction_path, truth_path, score)

    return map_in_threads(score_pair, pairs)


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
