"""Names come from the file system, so each format must show them and never act on them."""

import csv
import io
import re
from collections.abc import Iterable

from tabulate import LATEX_ESCAPE_RULES

from conn_mask_rcnn.errors import printable

# An underscore inside a word is plain text already, and reads better unescaped.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$:]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = str.maketrans(
    LATEX_ESCAPE_RULES
    | {"|": r"\textbar{}", "-": "-{}", "`": r"\textasciigrave{}"}
    # At the start of a row these would be read as arguments of the line break before it.
    | {"[": "{[}", "*": "{*}"}
)


def markdown_text(name: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(name))


def latex_text(name: str) -> str:
    return printable(name).translate(_LATEX_ESCAPES)


def csv_table(rows: Iterable[Iterable[str | float | None]]) -> str:
    content = io.StringIO()
    writer = csv.writer(content, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        writer.writerow(_csv_text(cell) if isinstance(cell, str) else cell for cell in row)
    return content.getvalue()


def _csv_text(name: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    text = printable(name)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
