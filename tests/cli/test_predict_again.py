"""An output folder that already holds something."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.ownership import RECORD_FILE, digest_of
from conn_mask_rcnn.predict.output_folder import OutputFolder
from tests.cli.files import add_photos, files_in, listed, pixels
from tests.samples import save, save_json

KILLED_AT_THE_FIRST_MOVE = """
import os, shutil, sys
from conn_mask_rcnn.cli import main
shutil.move = lambda source, target: (os.replace(source, target), os._exit(9))
main(sys.argv[1:])
"""
SCHEMA_OF_0_3 = """
CREATE TABLE photos (
    id INTEGER PRIMARY KEY, name BLOB UNIQUE, target BLOB UNIQUE,
    place, stamp, digest, height, width
);
CREATE TABLE results (photo, kind, model, recipe, content, PRIMARY KEY (photo, kind));
CREATE TABLE targets (folded BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE lists (name PRIMARY KEY, digest);
"""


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
    assert not list(Path("out").glob(".*"))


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


def test_a_rerun_does_only_what_is_missing_or_emptied(predict, capsys):
    add_photos("in/a.png", "in/b.png", "in/c.png")
    assert predict("in") == 0
    Path("in").rename("moved")
    assert predict("moved") == 0 and "3 already done" in capsys.readouterr().out
    Path("out/map/b.png").unlink()
    Path("out/mask/c.png").write_bytes(b"")
    assert predict("moved") == 0 and "1 already done" in capsys.readouterr().out
    assert [pixels(f"out/{name}.png").shape[1] for name in ("map/b", "mask/c")] == [61, 62]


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


def test_a_mask_that_an_interrupted_rerun_had_not_reached_can_be_retouched(predict, monkeypatch):
    def place_one_batch(folder, batch, place=OutputFolder.place):
        place(folder, batch)
        if batch:
            raise KeyboardInterrupt

    add_photos(*(f"in/{name}.png" for name in "abcdef"))
    assert predict("in") == 0
    first = Path("out/mask/a.png").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(OutputFolder, "place", place_one_batch)
        assert predict("in", "--mask-threshold", 0) == 130
    assert Path("out/mask/a.png").read_bytes() != first
    Path("out/mask/f.png").write_text("retouched")
    assert (predict("in"), predict("in", "--mask-threshold", 0)) == (0, 1)
    assert Path("out/mask/f.png").read_text() == "retouched"
    assert Path("out/mask/a.png").read_bytes() == first


def test_a_mask_that_is_retouched_while_the_run_goes_on_stays(predict, monkeypatch, capsys):
    def retouch_first(folder, batch, place=OutputFolder.place):
        Path("out/mask/a.png").write_text("retouched")
        place(folder, batch)

    add_photos("in/a.png")
    assert predict("in") == 0
    monkeypatch.setattr(OutputFolder, "place", retouch_first)
    assert predict("in", "--mask-threshold", 0) == 1 and "mask/a.png" in capsys.readouterr().err
    assert Path("out/mask/a.png").read_text() == "retouched"


def test_a_killed_rerun_is_not_scored_and_the_next_run_clears_up(predict, trained, capsys):
    add_photos("in/a.png", "in/b.png")
    assert predict("in") == 0
    first = Path("out/map/a.png").read_bytes()
    words = "predict", "in", "-o", "out", "--eager", "--model", trained("instances")
    assert subprocess.run([sys.executable, "-c", KILLED_AT_THE_FIRST_MOVE, *words]).returncode == 9
    assert evaluate_maps() == 1 and "did not finish" in capsys.readouterr().err
    assert predict("in") == evaluate_maps() == 0
    assert Path("out/map/a.png").read_bytes() == first
    assert [path.name for path in Path("out").rglob(".*")] == [RECORD_FILE]


def change_but_keep_size_and_time(path):
    before = path.stat()
    save(path, 255 - pixels(path))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def test_replacing_the_results_of_a_photo_that_has_changed_takes_overwrite(predict, capsys):
    add_photos("card/a.bmp", "card/b.bmp")
    assert predict("card", "--save", "map", "cutout", "instances") == 0
    first = Path("out/cutout/a.png").read_bytes()
    change_but_keep_size_and_time(Path("card/a.bmp"))
    assert predict("card", "--save", "cutout") == 1
    assert "card/a.bmp" in (error := capsys.readouterr().err) and "--overwrite" in error
    assert Path("out/cutout/a.png").read_bytes() == first
    assert predict("card/a.bmp", "--save", "cutout", "--overwrite") == 0
    assert Path("out/cutout/a.png").read_bytes() != first
    assert names_listed() == ["b.bmp"] and evaluate_maps() == 1  # its other results are out of date


def test_a_photo_that_has_changed_does_not_get_its_old_labels(predict, capsys):
    add_photos("in/a.bmp")
    assert predict("in", "--save", "instances") == 0
    change_but_keep_size_and_time(Path("in/a.bmp"))
    assert main(["convert", "predictions", "out", "in", "--name", "taught"]) == 1
    assert "in/a.bmp" in (error := capsys.readouterr().err) and "changed" in error


def test_a_copy_of_the_folder_with_crlf_in_its_lists_is_added_to(predict):
    add_photos("in/a.png", "in/b.png")
    assert predict("in/a.png", kind="instances", output="first") == 0
    shutil.copytree("first", "out", copy_function=shutil.copyfile)
    for path in Path("out").glob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert predict("in", "--mask-threshold", 0.6, kind="instances") == 0
    assert names_listed() == ["a.png", "b.png"]


def test_a_folder_of_release_0_3_is_scored_added_to_and_made_anew(predict):
    add_photos("in/a.png", "in/b.png")
    save(Path("out/map/a.png"), pixels("in/a.png")[..., 0])
    images = [{"id": 1, "file_name": "a.png", "height": 64, "width": 60}]
    photo, result, image_list = map(
        digest_of,
        [Path("in/a.png"), Path("out/map/a.png"), save_json(Path("out/images.json"), images)],
    )
    with closing(sqlite3.connect(Path("out", RECORD_FILE))) as record, record:
        record.executescript(SCHEMA_OF_0_3)
        record.execute(
            "INSERT INTO photos VALUES (1,?,?,'','',?,64,60)", (b"a.png", b"a.png", photo)
        )
        record.execute("INSERT INTO results VALUES (1,'map','old','old',?)", [result])
        record.execute("INSERT INTO targets VALUES (?)", [b"a.png"])
        record.execute("INSERT INTO lists VALUES ('images.json',?)", [image_list])
    assert evaluate_maps() == predict("in/b.png") == 0 and names_listed() == ["a.png", "b.png"]
    assert predict("in") == 0 and digest_of(Path("out/map/a.png")) != result
