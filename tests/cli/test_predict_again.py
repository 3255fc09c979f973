"""An output folder that already holds something."""

import shutil
from pathlib import Path

import pytest

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.predict import saving
from conn_mask_rcnn.predict.ledger import LEDGER_FILE
from tests.cli.files import add_photos, files_in, listed, pixels
from tests.samples import save, save_json


def names_listed():
    return [image["file_name"] for image in listed("out/images.json")]


def evaluate_maps():
    for name in files_in("out/map"):
        save(Path("truth", name), pixels(f"out/map/{name}") > 128)
    return main(["evaluate", "maps", "out/map", "truth"])


@pytest.mark.parametrize("name", ["mask/a.png", "instances.json", "images.json"])
@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_file_of_the_users_is_never_replaced(predict, name, flags, capsys):
    add_photos("in/a.png")
    theirs = save_json(Path("out", name), {"theirs": 1})
    assert predict("in", *flags, kind="instances") == 1
    assert name in capsys.readouterr().err
    assert listed(theirs) == {"theirs": 1} and files_in("out") == [name]
    assert not Path("out", LEDGER_FILE).exists()


def test_a_retouched_result_stays_until_overwrite(predict):
    add_photos("in/a.png")
    assert predict("in") == 0
    Path("out/mask/a.png").write_text("retouched")
    assert (predict("in"), predict("in", kind="instances")) == (0, 1)
    assert Path("out/mask/a.png").read_text() == "retouched"
    assert predict("in", "--overwrite") == 0 and pixels("out/mask/a.png").shape == (64, 60)


def test_another_photo_of_the_same_name_does_not_replace_a_result(predict, capsys):
    add_photos("day1/a.png", "day2/a.png")
    assert (predict("day1"), predict("day2")) == (0, 1)
    assert "another photo" in capsys.readouterr().err and pixels("out/map/a.png").shape[1] == 60
    assert predict("day2", "--overwrite") == 0 and pixels("out/map/a.png").shape[1] == 61


def test_a_later_photo_of_the_same_stem_gets_a_name_of_its_own(predict):
    add_photos("a.png", "a.jpg")
    assert predict("a.png") == predict("a.jpg") == 0
    assert [pixels(f"out/map/{name}").shape[1] for name in ("a.png", "a.jpg.png")] == [60, 61]


def test_one_more_photo_is_added_to_the_lists(predict):
    add_photos("in/a.png", "in/b.png")
    assert predict("in/a.png", "--score-threshold", 0, kind="instances") == 0
    first = listed("out/instances.json")
    assert predict("in/b.png", "--score-threshold", 0, kind="instances") == 0
    assert names_listed() == ["a.png", "b.png"]
    assert first and listed("out/instances.json")[: len(first)] == first


def test_a_rerun_does_only_what_is_missing_or_changed(predict, capsys):
    add_photos("in/a.png", "in/b.png", "in/c.png")
    assert predict("in") == 0
    Path("in").rename("moved")
    assert predict("moved") == 0 and "(3 already done)" in capsys.readouterr().out
    Path("out/map/b.png").unlink()
    shutil.copy("moved/a.png", "moved/c.png")
    assert predict("moved") == 0 and "(1 already done)" in capsys.readouterr().out
    assert [pixels(f"out/map/{name}.png").shape[1] for name in "abc"] == [60, 61, 60]


def test_the_folder_does_not_say_where_the_photos_lay(predict, tmp_path):
    add_photos("private/a.png")
    assert predict(tmp_path / "private", kind="instances") == 0
    assert not any(b"private" in path.read_bytes() for path in Path("out").rglob("*.*"))


def test_the_results_of_two_models_are_not_scored_as_one(predict, scenes, capsys):
    add_photos("in/a.png", "in/b.png")
    assert predict("in", "--save", "map", "instances") == 0
    assert predict("in/a.png", "--save", "map", "instances", kind="instances") == 0
    truth = {"images": listed("out/images.json"), "annotations": [], "categories": []}
    instances = [
        "evaluate",
        "instances",
        "out/instances.json",
        str(save_json(Path("t.json"), truth)),
    ]
    assert evaluate_maps() == main(instances) == 1
    assert capsys.readouterr().err.count("mixes the results of") == 2
    assert predict("in", "--save", "map", "instances", kind="instances") == 0
    assert evaluate_maps() == main(instances) == 0


def test_a_rerun_that_broke_off_is_not_scored_until_it_is_finished(predict, monkeypatch, capsys):
    def interrupt(*unused):
        raise KeyboardInterrupt

    add_photos("in/a.png", "in/b.png")
    assert predict("in") == 0
    with monkeypatch.context() as patch:
        patch.setattr(saving, "digest_of", interrupt)  # just after a picture is written
        assert predict("in", kind="instances") == 130
    assert evaluate_maps() == 1 and "did not finish" in capsys.readouterr().err
    assert predict("in", kind="instances") == evaluate_maps() == 0


def test_a_folder_of_release_0_2_is_scored_and_added_to(predict):
    add_photos("in/a.png", "in/b.png")
    assert predict("in/a.png", "--score-threshold", 0, kind="instances") == 0
    Path("out", LEDGER_FILE).unlink()
    save_json(Path("out/images.json"), [{"id": 1, "file_name": "a.png", "height": 64, "width": 60}])
    first = listed("out/instances.json")
    assert evaluate_maps() == predict("in/b.png", kind="instances") == 0
    assert names_listed() == ["a.png", "b.png"]
    assert listed("out/instances.json")[: len(first)] == first
    assert (predict("in"), predict("in", "--overwrite")) == (1, 0)
