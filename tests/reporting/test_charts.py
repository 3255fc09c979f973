from xml.etree import ElementTree

import pytest

from conn_mask_rcnn.reporting.charts import Chart, Line, Panel, render_charts


@pytest.mark.filterwarnings("error")
def test_names_stay_text_in_legends_and_titles():
    names = ["_hidden", r"$\frac$ 5", "<b>&", "猫"]
    lines = [Line(name, [0, 1], [0, index]) for index, name in enumerate(names)]
    panels = [Panel("$a^$", "x", "y", lines), Panel("other", "x", "y", lines[::-1])]
    files = render_charts([Chart("a", "Title", panels)])
    texts = [node.text for node in ElementTree.fromstring(files["a.svg"]).findall(".//{*}text")]
    assert [texts.count(name) for name in [*names, "$a^$"]] == [1] * 5
    assert files["a.pdf"].startswith(b"%PDF")


def test_a_label_keeps_its_colour_from_chart_to_chart():
    blue, orange = b"#1f77b4", b"#ff7f0e"
    lines = [Line(label, [0, 1], [0, 1]) for label in ("first", "second")]
    both = Chart("both", "", [Panel("", "x", "y", lines)])
    second = Chart("second", "", [Panel("", "x", "y", lines[1:])])
    svg = render_charts([both, second])["second.svg"]
    assert orange in svg
    assert blue not in svg
