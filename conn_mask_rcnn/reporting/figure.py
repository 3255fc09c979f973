"""The figure that a paper shows: photos in rows, and methods in columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from conn_mask_rcnn.datasets.names import without_extension
from conn_mask_rcnn.drawing.sheets import fit_within
from conn_mask_rcnn.errors import UserError, printable
from conn_mask_rcnn.reporting.scored import Scored

_DEFAULT_ROWS = 6
_PICTURE_SIDE = 480
# In inches. The width is the text's in a two-column paper.
_WIDTH, _WIDEST_COLUMN, _GAP, _CAPTION = 6.9, 1.5, 0.03, 0.2

# By dataset, then by method.
Results = Mapping[str, Mapping[str, Scored]]


@dataclass(frozen=True)
class PictureGrid:
    """Each row has a picture or None for each caption."""

    captions: list[str]
    rows: list[list[np.ndarray | None]]

    def draw(self) -> Figure:
        step = min(_WIDTH / len(self.captions), _WIDEST_COLUMN)
        shapes = [next(p for p in row if p is not None).shape for row in self.rows]
        heights = [(step - _GAP) * min(shape[0] / shape[1], 1.5) for shape in shapes]
        size = step * len(self.captions), sum(heights) + _GAP * len(heights) + _CAPTION
        figure, bottom = Figure(size), size[1]
        for row, height in zip(self.rows, heights, strict=True):
            bottom -= height + _GAP
            for column, picture in enumerate(row):
                corner = np.divide((column * step, bottom), size)
                axes = figure.add_axes((*corner, *np.divide((step - _GAP, height), size)))
                axes.set_axis_off()
                if picture is None:  # a blank cell would read as a mask that is all object
                    axes.text(0.5, 0.5, "no result", ha="center", va="center", size=7, c="grey")
                else:
                    axes.imshow(picture, "gray", vmin=0, vmax=255, interpolation="none")
        for column, caption in enumerate(self.captions):
            middle = ((column + 0.5) * step - _GAP / 2) / size[0]
            points = min(8, 130 * step / max(len(caption), 1))
            figure.text(middle, 0.05 / size[1], printable(caption), ha="center", size=points)
        return figure


def make_grid(
    results: Results, order: Sequence[str], chosen: Sequence[str] = ()
) -> PictureGrid | None:
    """`order` has all methods. `chosen` names images, as `0001` or `ECSSD/0001`, or else a few."""
    names = {dataset: next(iter(methods.values())).names for dataset, methods in results.items()}
    picks = [_find(name, names) for name in chosen] or _spread(names)
    methods = [method for method in order if any(method in results[each] for each, _ in picks)]
    rows = []
    for dataset, name in picks:
        shown = {
            method: scored.pictures(scored.names.index(name))
            for method, scored in results[dataset].items()
            if name in scored.names
        }
        given = {key: picture for each in shown.values() for key, picture in each.items()}
        predictions = [shown.get(method, {}).get("Prediction") for method in methods]
        row = [given.get("Photo"), given["Truth"], *predictions]
        rows.append([None if p is None else fit_within(p, _PICTURE_SIDE) for p in row])
    if not rows:
        return None
    if all(photo is None for photo, *_ in rows):
        return PictureGrid(["Truth", *methods], [row[1:] for row in rows])
    return PictureGrid(["Photo", "Truth", *methods], rows)


def _spread(names: Mapping[str, list[str]]) -> list[tuple[str, str]]:
    """A few evenly spaced images of each dataset."""
    count = max(1, _DEFAULT_ROWS // max(1, len(names)))
    places = (np.arange(count) + 0.5) / count
    picks = ((dataset, own[int(at * len(own))]) for dataset, own in names.items() for at in places)
    return list(dict.fromkeys(picks))


def _find(chosen: str, names: Mapping[str, list[str]]) -> tuple[str, str]:
    wanted = without_extension(chosen)
    fits = [
        (d, name) for d, own in names.items() for name in own if wanted in (name, f"{d}/{name}")
    ]
    if not fits:
        raise UserError(f"--figure {chosen}: no set has an image of that name")
    if len(fits) > 1:
        options = " or ".join(f"{dataset}/{name}" for dataset, name in fits)
        raise UserError(f"--figure {chosen}: write {options}")
    return fits[0]
