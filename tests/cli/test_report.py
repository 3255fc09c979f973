import csv
from html.parser import HTMLParser
from pathlib import Path

import pytest

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.data.masks import read_binary_mask
from conn_mask_rcnn.data.scenes import write_scenes
from tests.data.samples import save


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scenes(tmp_path, 3, size=32)
    for mask in Path("masks").iterdir():
        save(Path("predicted/map", mask.name), read_binary_mask(mask))
    return tmp_path


def report(*arguments):
    return main(["report", *map(str, arguments), "--output", "out"])


def first_row(folder):
    return next(csv.DictReader((folder / "out/table.csv").read_text("utf-8").splitlines()))


def test_the_page_stands_alone_and_shows_names_as_text(folder):
    name = "<script>&amp;{{ 1 }}é"
    assert report("predicted", "--truth", "masks", "--images", "images", "--names", name) == 0
    page = Page(folder / "out/index.html")
    assert page.text.count(name) == 2
    assert "script" not in page.tags
    assert len(page.links) == 2 + 3 * 4
    assert all(link.startswith("data:image/") for link in page.links)
    charts = {f"{curve}_curves.{suffix}" for curve in ("pr", "f") for suffix in ("svg", "pdf")}
    written = {path.name for path in (folder / "out").glob("[!.]*")}
    assert written == {"index.html", "table.md", "table.csv", "table.tex", *charts}


def test_structure_scores_are_added_on_request(folder):
    pytest.importorskip("py_sod_metrics")
    assert report("predicted", "--truth", "masks", "--structure", "--gallery", 0) == 0
    assert {"s_measure", "e_measure", "weighted_f"} < first_row(folder).keys()
    assert "details" not in Page(folder / "out/index.html").tags


def test_published_maps_get_their_published_scores(folder, real_data):
    maps = real_data / "published_maps"
    assert report(maps / "DSS", "--truth", maps / "gt", "--gallery", 1) == 0
    row = first_row(folder)
    assert (float(row["max_f"]), float(row["mae"])) == pytest.approx((0.8439, 0.1213), abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "nowhere: no such folder"),
        (["predicted"], "--truth or --dataset"),
        (["predicted", "--dataset", "unknown_all"], "dataset unknown_all"),
        (["predicted", "--truth", "masks", "--names", "a", "b"], "--names"),
        (["predicted", "--images", "images"], "--images goes with --truth"),
        (["predicted", "--truth", "masks"], "00001.png: no prediction"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(folder, capsys, arguments, cause):
    (folder / "predicted/map/00001.png").unlink()
    assert report(*arguments) == 1
    assert cause in capsys.readouterr().err
    assert not (folder / "out").exists()


def test_a_page_of_the_users_is_not_replaced(trained, tmp_path, capsys):
    command = [
        "report",
        str(trained("connnet").parent),
        "--gallery",
        "0",
        "--output",
        str(tmp_path),
    ]
    (tmp_path / "index.html").write_text("mine")
    assert main(command) == 1 and "index.html" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
