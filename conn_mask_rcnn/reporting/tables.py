"""The long table: a row for each method on each dataset, a column for each score."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tabulate import tabulate

from conn_mask_rcnn.errors import UserError, printable
from conn_mask_rcnn.metrics.instances import RANKED_PREFIX
from conn_mask_rcnn.metrics.maps import LOWER_IS_BETTER
from conn_mask_rcnn.reporting.text import csv_table, markdown_text

_INSTANCE_TITLES = {
    "map_r_50": "mAP^r@0.5",
    "map_r_70": "mAP^r@0.7",
    "ap": "AP",
    "ap50": "AP50",
    "ap70": "AP70",
    "ap75": "AP75",
    "boundary_ap": "Boundary AP",
}
# In the columns' order. Any other score follows them, under its key.
TITLES = {
    "max_f": "max F",
    "max_f_per_image": "max F (per image)",
    "mean_f": "mean F",
    "adaptive_f": "adaptive F",
    "precision": "Precision",
    "recall": "Recall",
    "f": "F",
    "mae": "MAE",
    "boundary_f": "Boundary F",
    "s_measure": "S",
    "max_e": "max E",
    "e_measure": "mean E",
    "adaptive_e": "adaptive E",
    "weighted_f": "Weighted F",
    **_INSTANCE_TITLES,
    **{RANKED_PREFIX + key: f"{title} (all ranked)" for key, title in _INSTANCE_TITLES.items()},
    "ap_small": "AP small",
    "ap_medium": "AP medium",
    "ap_large": "AP large",
    "ap_1": "AP, 1 object",
    "ap_2": "AP, 2 objects",
    "ap_3_up": "AP, 3 or more",
}
MARKDOWN_MARKS = {1: "**{}**", 2: "*{}*"}


@dataclass(frozen=True)
class Row:
    """Scores as fractions. Where they are means over runs, `deviations` holds their spread."""

    dataset: str
    method: str
    scores: dict[str, float]
    deviations: dict[str, float] = field(default_factory=dict)


class Cell(NamedTuple):
    text: str
    place: int = 0  # 1 for the best of its column, and 2 for the next best

    def marked(self, marks: dict[int, str]) -> str:
        return marks.get(self.place, "{}").format(self.text)


MISSING = Cell("-")


@dataclass(frozen=True)
class Layout:
    """`columns` are the keys of scores, or empty for the usual ones. `titles` rename some."""

    columns: Sequence[str] = ()
    decimals: int = 4
    titles: Mapping[str, str] = field(default_factory=dict)


def mean_row(dataset: str, method: str, runs: Sequence[dict[str, float]]) -> Row:
    """The mean of each score and, from two runs up, its sample standard deviation."""
    values = {key: [run[key] for run in runs] for key in runs[0] if all(key in r for r in runs)}
    return Row(
        dataset,
        method,
        {key: statistics.fmean(column) for key, column in values.items()},
        {key: statistics.stdev(column) for key, column in values.items() if len(column) > 1},
    )


def render_table(header: list[str], body: list[list[str]], style: str, *, name_columns: int) -> str:
    """In one of tabulate's styles. The first columns hold names, and the rest numbers."""
    alignment = ["left"] * name_columns + ["right"] * (len(body[0]) - name_columns)
    # Left to itself, tabulate would print a run named 1e-3 as 0.001.
    return tabulate(body, header, style, disable_numparse=True, colalign=alignment) + "\n"


class Table:
    """Rows grouped by dataset, with the best two of each group marked."""

    def __init__(self, rows: Sequence[Row], layout: Layout | None = None) -> None:
        self.layout = layout or Layout()
        self.methods = list(dict.fromkeys(row.method for row in rows))
        datasets = list(dict.fromkeys(row.dataset for row in rows))
        self.rows = sorted(rows, key=lambda row: datasets.index(row.dataset))
        present = dict.fromkeys(key for row in rows for key in row.scores)
        self.keys_present = [key for key in TITLES | present if key in present]
        if absent := [key for key in self.layout.columns if key not in present]:
            raise UserError(f"--columns {absent[0]}: the scores are {', '.join(self.keys_present)}")
        self.keys = list(self.layout.columns or self.keys_present)
        self.header = ["Dataset", "Method", *map(self.title, self.keys)]

    def title(self, key: str) -> str:
        return self.layout.titles.get(key) or TITLES.get(key, key)

    def cells(self, row: Row) -> list[Cell]:
        return [self.cell(row, key) for key in self.keys]

    def cell(self, row: Row, key: str) -> Cell:
        if key not in row.scores:
            return MISSING
        decimals = self.layout.decimals
        text = f"{row.scores[key]:.{decimals}f}"
        if key in row.deviations:
            text += f" ± {row.deviations[key]:.{decimals}f}"
        # Those that look equal share a place, and the last of a column gets none.
        rivals = [r.scores[key] for r in self.rows if r.dataset == row.dataset and key in r.scores]
        ranking = sorted({round(r, decimals) for r in rivals}, reverse=key not in LOWER_IS_BETTER)
        place = ranking.index(round(row.scores[key], decimals)) + 1
        return Cell(text, place if place < min(len(rivals), 3) else 0)

    def to_text(self) -> str:
        """A line for each score, since a terminal is too narrow for a column each."""
        columns = [
            [row.dataset, row.method, *(c.text for c in self.cells(row))] for row in self.rows
        ]
        lines = [
            [printable(text) for text in line] for line in zip(self.header, *columns, strict=True)
        ]
        return render_table([], lines, "plain", name_columns=1)

    def to_markdown(self) -> str:
        body = [
            [
                markdown_text(row.dataset),
                markdown_text(row.method),
                *(cell.marked(MARKDOWN_MARKS) for cell in self.cells(row)),
            ]
            for row in self.rows
        ]
        return render_table(list(map(markdown_text, self.header)), body, "pipe", name_columns=2)

    def to_csv(self) -> str:
        """Every score, unrounded and under its key, and deviations under `<key>_std`."""
        keys = self.keys_present
        spread = [key for key in keys if any(key in row.deviations for row in self.rows)]
        header = ["dataset", "method", *keys, *(f"{key}_std" for key in spread)]
        body = [
            [row.dataset, row.method, *map(row.scores.get, keys), *map(row.deviations.get, spread)]
            for row in self.rows
        ]
        return csv_table([header, *body])
