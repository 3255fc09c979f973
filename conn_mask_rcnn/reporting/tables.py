"""The comparison table: a row for each method on each dataset, a column for each score."""

import csv
import io
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tabulate import tabulate

from conn_mask_rcnn.errors import printable
from conn_mask_rcnn.metrics.maps import LOWER_IS_BETTER
from conn_mask_rcnn.reporting.text import csv_text, latex_text, markdown_text

# In the columns' order. Any other score follows them, under its key.
_TITLES = {
    "max_f": "max F",
    "max_f_per_image": "max F (per image)",
    "precision": "Precision",
    "recall": "Recall",
    "f": "F",
    "mae": "MAE",
    "boundary_f": "Boundary F",
    "s_measure": "S",
    "e_measure": "E",
    "weighted_f": "Weighted F",
    "map_r_50": "mAP^r@0.5",
    "map_r_70": "mAP^r@0.7",
    "ap": "AP",
    "ap50": "AP50",
    "ap70": "AP70",
}
_DECIMALS = 4


@dataclass(frozen=True)
class Row:
    """Scores as fractions. Where they are means over runs, `deviations` holds their spread."""

    dataset: str
    method: str
    scores: dict[str, float]
    deviations: dict[str, float] = field(default_factory=dict)


class Cell(NamedTuple):
    text: str
    is_best: bool


def mean_row(dataset: str, method: str, runs: Sequence[dict[str, float]]) -> Row:
    """The mean of each score and, from two runs up, its sample standard deviation."""
    values = {key: [run[key] for run in runs] for key in runs[0] if all(key in r for r in runs)}
    return Row(
        dataset,
        method,
        {key: statistics.fmean(column) for key, column in values.items()},
        {key: statistics.stdev(column) for key, column in values.items() if len(column) > 1},
    )


class Table:
    """Rows grouped by dataset, with the best of each group marked."""

    def __init__(self, rows: Sequence[Row]) -> None:
        datasets = list(dict.fromkeys(row.dataset for row in rows))
        self.rows = sorted(rows, key=lambda row: datasets.index(row.dataset))
        present = dict.fromkeys(key for row in rows for key in row.scores)
        self.keys = [key for key in _TITLES | present if key in present]
        self.header = ["Dataset", "Method", *(_TITLES.get(key, key) for key in self.keys)]

    def cells(self, row: Row) -> list[Cell]:
        return [self._cell(row, key) for key in self.keys]

    def to_text(self) -> str:
        return self._render("simple", printable, best="{}")

    def to_markdown(self) -> str:
        return self._render("pipe", markdown_text, best="**{}**")

    def to_latex(self) -> str:
        return self._render("latex_raw", latex_text, best=r"\textbf{{{}}}")

    def to_csv(self) -> str:
        """Unrounded numbers under the scores' keys, and deviations under `<key>_std`."""
        spread = [key for key in self.keys if any(key in row.deviations for row in self.rows)]
        content = io.StringIO()
        writer = csv.writer(content, quoting=csv.QUOTE_NONNUMERIC)
        header = ["dataset", "method", *self.keys, *(f"{key}_std" for key in spread)]
        writer.writerow(map(csv_text, header))
        for row in self.rows:
            numbers = [*map(row.scores.get, self.keys), *map(row.deviations.get, spread)]
            writer.writerow([csv_text(row.dataset), csv_text(row.method), *numbers])
        return content.getvalue()

    def _cell(self, row: Row, key: str) -> Cell:
        if key not in row.scores:
            return Cell("-", is_best=False)
        text = f"{row.scores[key]:.{_DECIMALS}f}"
        if key in row.deviations:
            text += f" ± {row.deviations[key]:.{_DECIMALS}f}"
        rivals = [r.scores[key] for r in self.rows if r.dataset == row.dataset and key in r.scores]
        best = min(rivals) if key in LOWER_IS_BETTER else max(rivals)
        looks_equal = round(row.scores[key], _DECIMALS) == round(best, _DECIMALS)
        return Cell(text, is_best=looks_equal and len(rivals) > 1)

    def _render(self, style: str, escape: Callable[[str], str], best: str) -> str:
        body = [
            [escape(row.dataset), escape(row.method)]
            + [best.format(text) if is_best else text for text, is_best in self.cells(row)]
            for row in self.rows
        ]
        header = [escape(title) for title in self.header]
        alignment = ["left", "left"] + ["right"] * len(self.keys)
        # Left to itself, tabulate would print a run named 1e-3 as 0.001.
        return tabulate(body, header, style, disable_numparse=True, colalign=alignment) + "\n"
