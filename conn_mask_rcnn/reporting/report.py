"""A report's content, and the files that it is written as."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from conn_mask_rcnn.drawing.mistakes import FALSE_ALARM, FOUND, MISSED
from conn_mask_rcnn.errors import printable
from conn_mask_rcnn.metrics.protocols import protocols_for
from conn_mask_rcnn.ownership import WrittenFiles
from conn_mask_rcnn.reporting.charts import Chart, render, render_charts
from conn_mask_rcnn.reporting.differences import Difference
from conn_mask_rcnn.reporting.figure import PictureGrid
from conn_mask_rcnn.reporting.gallery import Gallery
from conn_mask_rcnn.reporting.paper_table import PaperTable
from conn_mask_rcnn.reporting.tables import Layout, Row, Table
from conn_mask_rcnn.reporting.text import csv_table

PAGE_FILE = "index.html"


@dataclass
class Report:
    """`notes` say what was done or left out, and `protocols` define what is not a score."""

    title: str
    rows: list[Row] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    galleries: list[Gallery] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    protocols: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    grid: PictureGrid | None = None
    layout: Layout = field(default_factory=Layout)

    @property
    def table(self) -> Table:
        return Table(self.rows, self.layout)

    @property
    def main_table(self) -> Table | PaperTable:
        """The wide one, if there are several datasets."""
        return PaperTable(self.table) if len({row.dataset for row in self.rows}) > 1 else self.table

    def to_text(self) -> str:
        """The table and the notes, for a terminal."""
        table = [self.main_table.to_text()] if self.rows else []
        return "\n".join([*table, *map(printable, self.notes)])


def write_report(report: Report, folder: Path) -> Path:
    """Write the page, the tables and the figures into `folder`, and return the page's path."""
    files: dict[str, str | bytes] = {}
    if report.rows:
        files["table.md"] = report.main_table.to_markdown()
        files["table.csv"] = report.table.to_csv()
        files["table.tex"] = PaperTable(report.table).to_latex()
    if report.differences:
        files["differences.csv"] = csv_table([Difference._fields, *report.differences])
    charts = [chart for chart in report.charts if chart.panels]
    rendered = render_charts(charts)
    drawings = {chart.title: rendered[f"{chart.name}.svg"] for chart in charts}
    if report.grid:
        rendered |= render("figure", report.grid.draw, ["pdf"])
    files.update(rendered)
    files[PAGE_FILE] = _render_page(report, drawings)
    WrittenFiles(folder).write({folder / name: content for name, content in files.items()})
    return folder / PAGE_FILE


def _render_page(report: Report, drawings: dict[str, bytes]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    error_colours = {"found": FOUND, "wrongly marked": FALSE_ALARM, "missed": MISSED}
    return environment.get_template("page.html.jinja").render(
        report=report,
        table=report.table,
        paper=PaperTable(report.table),
        drawings=drawings,
        protocols=[*protocols_for(report.table.keys_present), *report.protocols],
        error_colours=error_colours,
    )
