import csv
import io

import pytest

from conn_mask_rcnn.reporting.paper_table import PaperTable
from conn_mask_rcnn.reporting.tables import Layout, Row, Table, mean_row

ROWS = [
    Row("ecssd", "a", {"mae": 0.04, "max_f": 0.9}),
    Row("duts", "a", {"mae": 0.5, "max_f": 0.5, "mine": 0.25}),
    Row("ecssd", "b", {"mae": 0.03, "max_f": 0.8}),
]


def named(name):
    return Table([Row("set", name, {"f": 0.5})])


def markdown_cells(table):
    lines = table.to_markdown().splitlines()
    return [[cell.strip() for cell in line[2:-2].split(" | ")] for line in lines[:1] + lines[2:]]


def test_rows_are_grouped_by_dataset_with_the_best_in_bold():
    assert markdown_cells(Table(ROWS)) == [
        ["Dataset", "Method", "max F", "MAE", "mine"],
        ["ecssd", "a", "**0.9000**", "0.0400", "-"],
        ["ecssd", "b", "0.8000", "**0.0300**", "-"],
        ["duts", "a", "0.5000", "0.5000", "0.2500"],
    ]


def test_the_wide_table_marks_two_places_shares_ties_and_has_a_dash_for_a_lacking_set():
    more = [Row("ecssd", "c", {"mae": 0.0404, "max_f": 0.85}), Row("duts", "c", {"mae": 0.2})]
    table = PaperTable(Table(ROWS + more, Layout(["mae", "max_f"], 3, {"max_f": "F"})))
    assert markdown_cells(table) == [
        ["Method", "ecssd MAE", "ecssd F", "duts MAE", "duts F"],
        ["a", "*0.040*", "**0.900**", "0.500", "0.500"],
        ["b", "**0.030**", "0.800", "-", "-"],
        ["c", "*0.040*", "*0.850*", "**0.200**", "-"],
    ]
    assert r"c & \underline{0.040} & \underline{0.850} & \textbf{0.200} & -- \\" in table.to_latex()


def test_means_come_with_the_sample_deviation():
    table = Table([mean_row("set", "a", [{"f": 0.5}, {"f": 0.6}, {"f": 0.7}])])
    (row,) = csv.DictReader(io.StringIO(table.to_csv()))
    assert (float(row["f"]), float(row["f_std"])) == pytest.approx((0.6, 0.1))
    assert "0.6000 ± 0.1000" in table.to_markdown()


def test_one_run_has_no_deviation():
    assert mean_row("set", "a", [{"f": 0.5}]) == Row("set", "a", {"f": 0.5})


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("run_1", "run_1"),
        ("1e-3", "1e-3"),
        ("_a_ | *b*", r"\_a\_ \| \*b\*"),
        ("[x](y)<b>", r"\[x\](y)\<b\>"),
        ("two\nlines", r"two\\nlines"),
    ],
)
def test_names_stay_text_in_markdown(name, shown):
    assert markdown_cells(named(name))[1] == ["set", shown, "0.5000"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2", "'-2"),
        ("\t=1", r"\t=1"),
        ('a,"b";é', 'a,"b";é'),
        ("bad\udce9", r"bad\udce9"),
    ],
)
def test_names_stay_text_in_csv(name, shown):
    assert list(csv.reader(io.StringIO(named(name).to_csv())))[1] == ["set", shown, "0.5"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("50% a_b & $c$", r"50\% a\_b \& \$c\$"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("[1]--|", r"{[}1]-{}-{}\textbar{}"),
    ],
)
def test_names_stay_text_in_latex(name, shown):
    assert f"\n{shown} & " in PaperTable(named(name)).to_latex()


def test_a_terminal_gets_a_line_for_each_score():
    lines = Table([ROWS[0], ROWS[2]]).to_text().splitlines()
    assert [line.split()[-2:] for line in lines] == [
        ["ecssd", "ecssd"],
        ["a", "b"],
        ["0.9000", "0.8000"],
        ["0.0400", "0.0300"],
    ]
