"""The wide table that papers print: a row for each method, and columns for each dataset."""

from collections.abc import Callable

from conn_mask_rcnn.errors import printable
from conn_mask_rcnn.metrics.maps import LOWER_IS_BETTER
from conn_mask_rcnn.reporting.tables import (
    MARKDOWN_MARKS,
    MISSING,
    TITLES,
    Cell,
    Table,
    render_table,
)
from conn_mask_rcnn.reporting.text import latex_text, markdown_text

_HEADLINE = (
    *("max_f_per_image", "mae", "s_measure", "e_measure", "weighted_f"),
    *("map_r_50", "map_r_70", "ap", "ap75", "boundary_ap", "ranked_ap"),
)
_LATEX_TITLES = {
    "max_f": r"max $F_\beta$",
    "max_f_per_image": r"max $F_\beta^{\mathrm{img}}$",
    "s_measure": r"$S_\alpha$",
    "mean_f": r"mean $F_\beta$",
    "adaptive_f": r"adp $F_\beta$",
    "max_e": r"max $E_\phi$",
    "e_measure": r"mean $E_\phi$",
    "adaptive_e": r"adp $E_\phi$",
    "weighted_f": r"$F_\beta^w$",
    "map_r_50": r"mAP$^r_{0.5}$",
    "map_r_70": r"mAP$^r_{0.7}$",
    "ap50": r"AP$_{50}$",
    "ap70": r"AP$_{70}$",
    "ap75": r"AP$_{75}$",
    "boundary_ap": r"AP$^{\mathrm{B}}$",
}
_LATEX_MARKS = {1: r"\textbf{{{}}}", 2: r"\underline{{{}}}"}
_LATEX_FRAME = r"""% For a table or table*. Where it is too wide, graphicx shrinks it.
{\small\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.2}\sbox0{%
TABULAR}%
\ifdim\wd0>\linewidth\noindent\resizebox{\linewidth}{!}{\usebox0}\else\noindent\usebox0\fi}
"""


class PaperTable:
    """It has the columns that the user chose, or else each dataset's headline scores."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.methods = table.methods
        self.groups: dict[str, list[str]] = {}  # the keys under each dataset
        for dataset in dict.fromkeys(row.dataset for row in table.rows):
            rows = [row for row in table.rows if row.dataset == dataset]
            keys = [key for key in table.keys if any(key in row.scores for row in rows)]
            headline = [] if table.layout.columns else [key for key in _HEADLINE if key in keys]
            if keys:
                self.groups[dataset] = headline or keys

    def title(self, key: str) -> str:
        return self._table.title(key)

    def cells(self, method: str) -> list[Cell]:
        rows = {row.dataset: row for row in self._table.rows if row.method == method}
        return [
            self._table.cell(rows[dataset], key) if dataset in rows else MISSING
            for dataset, keys in self.groups.items()
            for key in keys
        ]

    def to_text(self) -> str:
        return self._render("simple", printable, "\n", {})

    def to_markdown(self) -> str:
        return self._render("pipe", markdown_text, " ", MARKDOWN_MARKS)

    def to_latex(self) -> str:
        groups = self.groups.items()
        spans = [
            rf"\multicolumn{{{len(keys)}}}{{|c}}{{{latex_text(dataset)}}}"
            for dataset, keys in groups
        ]
        titles = [self._latex_title(key) for _, keys in groups for key in keys]
        body = [
            [latex_text(method), *(_latex_cell(cell) for cell in self.cells(method))]
            for method in self.methods
        ]
        head, subhead, *lines = (
            " & ".join(row) + r" \\" for row in (["", *spans], ["Method", *titles], *body)
        )
        columns = "|".join(["l", *("c" * len(keys) for _, keys in groups)])
        tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, subhead, r"\hline", *lines]
        return _LATEX_FRAME.replace("TABULAR", "\n".join([*tabular, r"\hline", r"\end{tabular}"]))

    def _latex_title(self, key: str) -> str:
        is_ours = key in _LATEX_TITLES and self.title(key) == TITLES[key]
        arrow = r"$\downarrow$" if key in LOWER_IS_BETTER else r"$\uparrow$"
        return (_LATEX_TITLES[key] if is_ours else latex_text(self.title(key))) + arrow

    def _render(
        self, style: str, escape: Callable[[str], str], joint: str, marks: dict[int, str]
    ) -> str:
        header = [
            f"{escape(dataset)}{joint}{escape(self.title(key))}"
            for dataset, keys in self.groups.items()
            for key in keys
        ]
        body = [[escape(m), *(cell.marked(marks) for cell in self.cells(m))] for m in self.methods]
        return render_table(["Method", *header], body, style, name_columns=1)


def _latex_cell(cell: Cell) -> str:
    return "--" if cell == MISSING else cell.marked(_LATEX_MARKS).replace(" ± ", r"$\,\pm\,$")
