"""A report's content, and the files that it is written as."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from conn_mask_rcnn.drawing.mistakes import FALSE_ALARM, FOUND, MISSED
from conn_mask_rcnn.errors import printable
from conn_mask_rcnn.ownership import OwnFiles
from conn_mask_rcnn.reporting.charts import Chart, render_charts
from conn_mask_rcnn.reporting.gallery import Gallery
from conn_mask_rcnn.reporting.tables import Row, Table

PAGE_FILE = "index.html"
_PAGE_MARK = b"default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass
class Report:
    """`notes` tell the reader what was done or left out, and `protocols` define the scores."""

    title: str
    rows: list[Row] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    galleries: list[Gallery] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    protocols: list[str] = field(default_factory=list)

    def to_text(self) -> str:
        """The table and the notes, for a terminal."""
        table = [Table(self.rows).to_text()] if self.rows else []
        return "\n".join([*table, *map(printable, self.notes)])


def write_report(report: Report, folder: Path) -> Path:
    """Write the page, the table and the charts into `folder`, and return the page's path."""
    files: dict[str, str | bytes] = {}
    table = Table(report.rows)
    if table.rows:
        files["table.md"] = table.to_markdown()
        files["table.csv"] = table.to_csv()
        files["table.tex"] = table.to_latex()
    charts = [chart for chart in report.charts if chart.panels]
    rendered = render_charts(charts, ("svg", "pdf"))
    files.update(rendered)
    drawings = {chart.title: rendered[f"{chart.name}.svg"] for chart in charts}
    files[PAGE_FILE] = _render_page(report, table, drawings)
    own, page = OwnFiles(folder), folder / PAGE_FILE
    if not own.is_recorded and page.is_file() and _PAGE_MARK in page.read_bytes():
        own.adopt(files)  # releases up to 0.2 kept no record
    own.write(files)
    return folder / PAGE_FILE


def _render_page(report: Report, table: Table, drawings: dict[str, bytes]) -> str:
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
        report=report, table=table, drawings=drawings, error_colours=error_colours
    )
