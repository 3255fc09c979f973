"""Line charts, described as data and drawn by matplotlib."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from conn_mask_rcnn.errors import printable

_MAX_COLUMNS = 3
_PANEL_INCHES = (4.4, 3.4)
_MAX_MARKED_POINTS = 30
_DASHES = ("-", "--", ":", "-.")
_COLOURS = 10  # In matplotlib's cycle.
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # A name with dollar signs is not a formula.
    "text.usetex": False,
    "svg.fonttype": "none",  # The browser has fonts for more scripts than matplotlib.
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
}


@dataclass(frozen=True)
class Line:
    label: str
    x: Sequence[float]
    y: Sequence[float]
    is_bold: bool = False

    @classmethod
    def through(cls, label: str, points: Mapping[int, float], *, is_bold: bool = False) -> "Line":
        return cls(label, list(points), list(points.values()), is_bold)


@dataclass(frozen=True)
class Panel:
    """One pair of axes. `marked_x` gets a vertical rule."""

    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    marked_x: float | None = None


@dataclass(frozen=True)
class Chart:
    """Panels that share a legend. `name` is the stem of the chart's files."""

    name: str
    title: str
    panels: Sequence[Panel]


def render_charts(charts: Sequence[Chart]) -> dict[str, bytes]:
    """Each chart as SVG and PDF, by file name. A label has the same colour in all of them."""
    lines = [line for chart in charts for panel in chart.panels for line in panel.lines]
    labels = list(dict.fromkeys(line.label for line in lines))
    files: dict[str, bytes] = {}
    for chart in charts:
        files |= render(chart.name, partial(_draw, chart, labels), ["svg", "pdf"])
    return files


def render(name: str, draw: Callable[[], Figure], formats: Sequence[str]) -> dict[str, bytes]:
    """The figure in each of `formats`, by file name."""
    files = {}
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = draw()
        for file_format in formats:
            content = io.BytesIO()
            figure.savefig(content, format=file_format, bbox_inches="tight", pad_inches=0.02)
            files[f"{name}.{file_format}"] = content.getvalue()
    return files


def _draw(chart: Chart, labels: list[str]) -> Figure:
    columns = min(len(chart.panels), _MAX_COLUMNS)
    rows = math.ceil(len(chart.panels) / columns)
    figure = Figure((columns * _PANEL_INCHES[0], rows * _PANEL_INCHES[1]), layout="constrained")
    legend: dict[str, Line2D] = {}
    for number, panel in enumerate(chart.panels, start=1):
        legend |= _draw_panel(figure.add_subplot(rows, columns, number), panel, labels)
    # Labels are passed by hand, since matplotlib would leave out those that start with "_".
    figure.legend(
        list(legend.values()),
        [printable(label) for label in legend],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=2 * columns,
        frameon=False,
    )
    return figure


def _draw_panel(axes: Axes, panel: Panel, labels: list[str]) -> dict[str, Line2D]:
    """Draw each line in the style of its place in `labels`, and return the lines by label."""
    drawn = {}
    for line in panel.lines:
        index = labels.index(line.label)
        (drawn[line.label],) = axes.plot(
            line.x,
            line.y,
            color="black" if line.is_bold else f"C{index}",
            linestyle=_DASHES[index // _COLOURS % len(_DASHES)],
            linewidth=2.2 if line.is_bold else 1.4,
            marker="." if len(line.x) <= _MAX_MARKED_POINTS else "",
        )
    if panel.marked_x is not None:
        axes.axvline(panel.marked_x, color="grey", linestyle=":")
    axes.set(title=printable(panel.title), xlabel=panel.x_label, ylabel=panel.y_label)
    return drawn
