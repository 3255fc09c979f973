import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.scenes import write_scenes
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.masks import read_binary_mask
from conn_mask_rcnn.reporting.comparison import Options, compare, name_paths
from conn_mask_rcnn.reporting.truths import folder_truths


@pytest.fixture
def scenes(tmp_path, monkeypatch):
    """Five scenes, converted as `scenes_all`, with maps that miss more from one to the next."""
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path / "datasets"))
    write_scenes(tmp_path, 5, size=40)
    main(["convert", "instances", f"{tmp_path}/images", f"{tmp_path}/masks", "--name", "scenes"])
    (tmp_path / "maps").mkdir()
    for index, path in enumerate(sorted((tmp_path / "masks").iterdir())):
        mask = read_binary_mask(path)
        kept = mask & (mask.cumsum().reshape(mask.shape) > mask.sum() * index / 5)
        Image.fromarray(kept * np.uint8(255)).save(tmp_path / "maps" / path.name)
    return tmp_path


@pytest.fixture
def run(scenes):
    folder = scenes / "run"
    shutil.copytree(scenes / "maps", folder / "inference" / "scenes_all" / "map")
    results = {"scenes_all": {"saliency": {"max_f": 75.0}, "segm": {"ap": 50.0}}}
    (folder / "results.json").write_text(json.dumps(results))
    (folder / "metrics.json").write_text('{"iteration": 4, "total_loss": 2, "val/score": 70}\n')
    return folder


def drawn_charts(report):
    return [chart.name for chart in report.charts if chart.panels]


def test_a_dataset_scores_as_the_folder_that_it_was_converted_from(scenes):
    (by_name,), (by_folder,) = (
        compare({"mine": scenes / "maps"}, [truths]).rows
        for truths in ("scenes_all", folder_truths(scenes / "masks"))
    )
    assert by_name.scores == by_folder.scores
    assert (by_name.scores["precision"], by_name.scores["recall"]) == pytest.approx((1, 0.6), 0.02)


@pytest.mark.parametrize(
    ("size", "best", "worst"), [(1, [0], [4]), (2, [0, 1], [4, 3]), (9, [0, 1, 2], [4, 3])]
)
def test_the_gallery_shows_both_ends_and_no_image_twice(scenes, size, best, worst):
    truths = folder_truths(scenes / "masks", scenes / "images")
    (gallery,) = compare({"mine": scenes / "maps"}, [truths], Options(gallery_size=size)).galleries
    assert [int(example.name) for example in gallery.sections["Best"]] == best
    assert [int(example.name) for example in gallery.sections["Worst"]] == worst
    assert list(gallery.sections["Best"][0].pictures) == ["Photo", "Truth", "Prediction", "Errors"]


def test_a_rightly_empty_map_is_not_shown_as_the_worst(scenes):
    for kind in ("masks", "maps"):
        Image.new("L", (8, 8)).save(scenes / kind / "sky.png")
    report = compare({"mine": scenes / "maps"}, [folder_truths(scenes / "masks")])
    assert report.galleries[0].sections["Worst"][0].name == "00004"
    assert "1 of the 6 images" in report.notes[0]


def test_a_run_keeps_its_own_scores_beside_a_folder_of_maps(scenes, run):
    report = compare({"run": run, "maps": scenes / "maps"}, ["scenes_all"])
    ours, theirs = report.rows
    assert ours.scores == theirs.scores | {"max_f": 0.75, "ap": 0.5}
    assert drawn_charts(report) == ["pr_curves", "f_curves", "learning_curves"]
    assert [line.label for line in report.charts[0].panels[0].lines] == ["run", "maps"]


@pytest.mark.parametrize("lost", ["datasets", "run/inference"])
def test_a_run_without_its_maps_or_dataset_says_what_is_left_out(scenes, run, lost):
    shutil.rmtree(scenes / lost)
    report = compare({"run": run})
    assert report.rows[0].scores == {"max_f": 0.75, "ap": 0.5}
    assert drawn_charts(report) == ["learning_curves"]
    assert str(scenes / lost) in report.notes[0]


def test_an_unfinished_run_has_only_learning_curves(run):
    (run / "results.json").unlink()
    report = compare({"run": run})
    assert (report.rows, drawn_charts(report)) == ([], ["learning_curves"])
    assert "not finished" in report.notes[0]


def test_paths_are_named_by_what_tells_them_apart():
    paths = [Path("a/seed1/x"), Path("a/seed2/x"), Path("a/y/z/..")]
    assert name_paths(paths) == ["seed1/x", "seed2/x", "y"]
    with pytest.raises(UserError, match="twice"):
        name_paths([Path("a"), Path("b/../a")])


def test_photos_of_one_name_in_different_folders_are_all_scored(scenes):
    for kind in ("images", "masks", "maps"):
        for path in sorted((scenes / kind).iterdir()):
            (scenes / kind / path.stem).mkdir()
            path.rename(scenes / kind / path.stem / "same.png")
    main(["convert", "binary", f"{scenes}/images", f"{scenes}/masks", "--name", "nested"])
    (gallery,) = compare({"mine": scenes / "maps"}, ["nested_all"]).galleries
    assert [example.name for example in gallery.sections["Worst"]] == ["00004/same", "00003/same"]
