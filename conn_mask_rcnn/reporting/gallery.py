"""A method's telling images, as small pictures for the page."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from conn_mask_rcnn.drawing.mistakes import error_picture
from conn_mask_rcnn.drawing.sheets import fit_within
from conn_mask_rcnn.metrics.mistakes import MISTAKES
from conn_mask_rcnn.reporting.scored import Scored, ScoredInstances, ScoredMaps

_PICTURE_SIDE = 280


@dataclass(frozen=True)
class Example:
    """`pictures` are WebP files by caption."""

    name: str
    remark: str
    pictures: dict[str, bytes]


@dataclass(frozen=True)
class Gallery:
    dataset: str
    method: str
    sections: dict[str, list[Example]]  # by their headings


def make_gallery(dataset: str, method: str, scored: Scored, size: int) -> Gallery:
    """Each section has up to `size` images."""
    if isinstance(scored, ScoredMaps):
        return Gallery(dataset, method, _best_and_worst(scored, size))
    return Gallery(dataset, method, _mistakes(scored, size))


def _best_and_worst(scored: ScoredMaps, size: int) -> dict[str, list[Example]]:
    """Up to `size` images from each end of the ranking by F, none of them twice.

    Images with no object are left out, as their F is 0 even when the map is right.
    """
    scores = [file.score for file in scored.files]
    with_objects = [index for index, score in enumerate(scores) if score.counts[1].any()]
    ranked = sorted(with_objects, key=lambda index: (-scores[index].f, scores[index].mae))
    best = ranked[: min(size, (len(ranked) + 1) // 2)]
    worst = list(reversed(ranked[len(best) :]))[:size]

    def illustrate(index: int) -> Example:
        pictures = scored.pictures(index)
        pictures["Errors"] = error_picture(pictures["Prediction"], pictures["Truth"] > 0)
        remark = f"F {scores[index].f:.3f}, MAE {scores[index].mae:.3f}"
        return _example(scored.names[index], remark, pictures)

    return {"Best": list(map(illustrate, best)), "Worst": list(map(illustrate, worst))}


def _mistakes(scored: ScoredInstances, size: int) -> dict[str, list[Example]]:
    """For each kind of mistake, the images that show it with the fewest others."""
    sections = {}
    for kind in MISTAKES:
        having = [index for index, counts in enumerate(scored.mistakes) if counts[kind]]
        total = sum(counts[kind] for counts in scored.mistakes)
        clearest = sorted(having, key=lambda index: sum(scored.mistakes[index].values()))[:size]
        sections[f"{kind.capitalize()}: {total:,}, in {len(having):,} images"] = [
            _example(scored.names[index], "", scored.pictures(index)) for index in clearest
        ]
    return sections


def _example(name: str, remark: str, pictures: dict[str, np.ndarray]) -> Example:
    return Example(name, remark, {caption: _thumbnail(each) for caption, each in pictures.items()})


def _thumbnail(picture: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(fit_within(picture, _PICTURE_SIDE)).save(content, "WEBP", quality=85, method=2)
    return content.getvalue()
