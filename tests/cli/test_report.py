import csv
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.scenes import write_scenes
from conn_mask_rcnn.datasets.storage import datasets_under
from conn_mask_rcnn.media.masks import read_binary_mask
from tests.samples import save, save_json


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
    assert written == {"index.html", "table.md", "table.csv", "table.tex", "figure.pdf", *charts}


def test_the_fields_columns_are_there_with_their_definitions(folder):
    assert report("predicted", "--truth", "masks", "--gallery", 0) == 0
    forms = {"mean_f", "adaptive_f", "max_e", "e_measure", "adaptive_e"}
    assert {"s_measure", "weighted_f", *forms} < first_row(folder).keys()
    assert "adaptive_e" in Page(folder / "out/index.html").text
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


@pytest.fixture
def methods(folder):
    """GT/ has two object sets and an instance set. `good` is right, and `poor` lacks a set."""
    write_scenes(folder / "more", 12, size=48)
    convert = ["convert", "instances", "more/images", "more/masks", "--name", "things"]
    with datasets_under(folder / "sets"):
        assert main(convert) == 0
    for path in Path("more/masks").iterdir():
        mask = read_binary_mask(path)
        for name in ("GT/A-TE", "GT/B/masks", "maps/good/a_te", "maps/good/B/map"):
            save(Path(name, path.name), mask)
        save(Path("maps/poor/B", path.name), np.roll(mask, 5, axis=0))
    shutil.copytree("more/images", "GT/B/images")
    labels = json.loads(Path(shutil.copy("sets/things/all.json", "GT/C.json")).read_text())
    results = [label | {"score": 0.9} for label in labels["annotations"]]
    save_json(Path("maps/good/C.json"), results)
    save_json(Path("maps/poor/C/instances.json"), results[::2])
    return "maps/good", "maps/poor", "--truth", "GT"


def rows_of(name):
    return list(csv.DictReader(Path("out", name).read_text("utf-8").splitlines()))


@pytest.mark.slow
def test_methods_by_datasets_give_the_wide_table_intervals_and_the_figure(methods):
    choices = "--columns", "mae", "ap", "--decimals", 2, "--rename", "B=Bee", "ap=mAP"
    assert report(*methods, *choices, "--figure", "Bee/00003", "C/00001.png") == 0
    head, _, good, poor = (
        [c.strip() for c in line.split("|")[1:-1]]
        for line in Path("out/table.md").read_text().splitlines()
    )
    assert head == ["Method", "A-TE MAE", "Bee MAE", "C mAP"]
    assert good == ["good", "0.00", "**0.00**", "**1.00**"] and poor[:2] == ["poor", "-"]
    gaps = {(r["dataset"], r["score"]): r for r in rows_of("differences.csv")}
    for key, sign in ((("Bee", "mae"), 1), (("Bee", "max_f"), -1), (("C", "boundary_ap"), -1)):
        low, gap, high = (float(gaps[key][end]) for end in ("low", "difference", "high"))
        assert low < gap < high and sign * low > 0 and sign * high > 0
    assert float(rows_of("table.csv")[-1]["ap_small"]) < 0.7
    assert "Misses: " in Page(Path("out/index.html")).text
    assert Path("out/figure.pdf").read_bytes().count(b"/Subtype /Image") >= 7
    assert Path("out/instance_pr_curves.pdf").exists()


@pytest.mark.slow
def test_a_method_does_not_differ_from_its_copy_and_pooling_is_by_request(methods):
    shutil.copytree("maps/poor", "maps/copy")
    assert report("maps/poor", "maps/copy", "--truth", "GT", "--gallery", 0) == 0
    assert {float(row[end]) for row in rows_of("differences.csv") for end in ("low", "high")} == {0}
    assert report("maps/poor", "--truth", "maps/copy", "--pool") == 0
    assert [row["dataset"] for row in rows_of("table.csv")] == ["maps/copy"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--columns", "iou"], "the scores are max_f"),
        (["--figure", "00001"], "write A-TE/00001 or B/00001"),
        (["--rename", "D=E"], "no dataset or score"),
    ],
)
def test_a_choice_that_fits_nothing_is_named(methods, arguments, cause, capsys):
    assert report(*methods, "--gallery", 0, *arguments) == 1
    assert cause in capsys.readouterr().err and not Path("out").exists()


def test_a_page_of_the_users_is_not_replaced(folder, capsys):
    Path("out").mkdir()
    Path("out/index.html").write_text("mine")
    assert report("predicted", "--truth", "masks", "--gallery", 0) == 1
    assert "index.html" in capsys.readouterr().err
    assert [path.read_text() for path in Path("out").glob("[!.]*")] == ["mine"]
