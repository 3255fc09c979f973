"""`connnet predict` to one file or a pipe, in other formats, and in several processes."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.predict import contents, gathering, request
from conn_mask_rcnn.predict.inputs import Inputs
from conn_mask_rcnn.predict.outputs import OUTPUTS, Output
from tests.cli.files import add_photos, files_in, listed, pixels
from tests.samples import save


@pytest.fixture
def photo(predict):
    """The training photo with the most objects."""
    record = max(load_dataset("scenes_train").records, key=lambda r: len(r["annotations"]))
    return Path(shutil.copy(record["file_name"], "photo.png"))


@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [("cut.png", "PNG", "RGBA"), ("new/cut.webp", "WEBP", "RGBA"), ("CUT.JPG", "JPEG", "RGB")],
)
def test_an_images_suffix_means_one_file_with_the_cutout(predict, photo, trained, name, kind, mode):
    assert predict(photo, output=name) == predict(photo, output=name) == 0
    expected = Predictor(trained("connnet"), eager=True)(photo).cutout("white")
    with Image.open(name) as image:
        assert (image.format, image.mode) == (kind, mode)
        shown = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    assert np.abs(np.int16(shown.convert("RGB")) - expected).mean() < 3
    assert files_in(".") == sorted([name, "photo.png"])


def test_one_file_never_replaces_its_input_nor_unasked_a_file_of_the_users(predict, photo):
    add_photos("mine.png")
    before = photo.read_bytes(), Path("mine.png").read_bytes()
    assert (
        predict(photo, "--overwrite", output="photo.png") == predict(photo, output="mine.png") == 1
    )
    assert (photo.read_bytes(), Path("mine.png").read_bytes()) == before
    assert predict(photo, "--overwrite", "--save", "mask", output="mine.png") == 0
    assert set(np.unique(pixels("mine.png"))) == {0, 255}


@pytest.mark.parametrize(
    ("words", "output", "cause"),
    [
        (["in"], "cut.png", "for several inputs"),
        (["in/a.png", "--save", "map", "mask"], "cut.png", "give --output a folder"),
        (["in/a.png"], "cut.gif", "ends in .png"),
        (["in/a.png", "--format", "jpg"], "cut.png", "does not fit"),
        (["in", "--format", "mov"], "out", "fits none"),
        (["in", "--background", "beach.jpg"], "out", "no colour, no file"),
        (["in", "--save", "instance-cutouts"], "out", "--model instances"),
        (["-"], "out", "has no name"),
    ],
)
def test_a_request_that_cannot_be_met_writes_nothing(predict, words, output, cause, capsys):
    add_photos("in/a.png", "in/b.png")
    assert predict(*words, output=output) == 1
    assert cause in capsys.readouterr().err and not Path(output).exists()


def test_a_dash_is_a_pipe(predict, photo, monkeypatch, capsysbinary):
    assert predict(photo, output="cut.png") == 0
    capsysbinary.readouterr()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(photo.read_bytes())))
    assert predict("-", output="-") == 0
    assert capsysbinary.readouterr().out == Path("cut.png").read_bytes()


def test_a_folder_takes_other_formats_beside_its_pngs_and_a_new_style_anew(predict, photo, capsys):
    assert predict(photo, "--save", "cutout") == 0
    assert predict(photo, "--save", "cutout", "mask", "--format", "webp") == 0
    assert files_in("out") == [
        "cutout/photo.png",
        "cutout/photo.webp",
        "images.json",
        "mask/photo.png",
    ]
    for level in (10, 200):
        save(Path("wall.png"), np.full((9, 9, 3), level, np.uint8))
        assert predict(photo, "--background", "wall.png") == 0
        assert (pixels("out/cutout/photo.png") == level).all(2).mean() > 0.2


def test_each_instance_gets_a_file_and_those_of_an_earlier_run_go(predict, photo, capsys):
    words = photo, "--save", "instance-cutouts", "instances", "--crop"
    assert predict(*words, kind="instances") == 0
    boxes = [result["bbox"] for result in listed("out/instances.json")]
    names = files_in("out/instance-cutouts")
    assert len(boxes) > 1 and names == [f"photo-{n + 1}.png" for n in range(len(boxes))]
    assert pixels(f"out/instance-cutouts/{names[0]}").shape[1::-1] == pytest.approx(
        boxes[0][2:], abs=12
    )
    assert predict(*words, kind="instances") == 0 and "1 already done" in capsys.readouterr().out
    assert predict(*words, "--score-threshold", 1, kind="instances") == 0
    assert "nothing found in 1" in capsys.readouterr().out and not files_in("out/instance-cutouts")


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["home/me/trip/a.jpg", "mnt/card/DCIM/b.jpg"], ["trip/a.jpg", "DCIM/b.jpg"]),
        (["x/one/img/a.jpg", "y/two/img/a.jpg"], ["one/img/a.jpg", "two/img/a.jpg"]),
        (["a.jpg", "x/y/b.jpg", "x/y/z/c.jpg"], ["a.jpg", "y/b.jpg", "y/z/c.jpg"]),
    ],
)
def test_unrelated_folders_keep_only_what_tells_them_apart(paths, names, tmp_path):
    add_photos(*(tmp_path / path for path in paths))
    inputs = Inputs([str(tmp_path / path) for path in paths], tmp_path / "out")
    assert [photo.name.as_posix() for photo in inputs.photos()] == names


def test_a_run_in_many_chunks_writes_what_one_does_and_not_from_its_own_results(
    predict, monkeypatch
):
    add_photos("in/a.jpg", "in/a.png", "in/b.png", "in/z/c.png")
    assert predict("in", "-r") == 0
    monkeypatch.setattr(request, "_PLANNED_INPUTS", 1)
    assert predict("in", "-r", output="in/out") == 0
    assert files_in("in/out") == files_in("out")
    assert listed("in/out/images.json") == listed("out/images.json")


def test_torchrun_shares_a_job_resumes_it_and_writes_the_same_files(predict, trained, scenes):
    shutil.copytree(scenes / "images", "in")
    assert (
        predict("in", kind="instances")
        == predict("in/00000.png", kind="instances", output="shared")
        == 0
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    options = ["--model", trained("instances"), "--eager", "--output", "shared"]
    command = [
        *torchrun,
        "--local-addr=127.0.0.1",
        "-m",
        "conn_mask_rcnn",
        "predict",
        "in",
        *options,
    ]
    ran = subprocess.run(command, check=True, capture_output=True, text=True)
    assert ran.stdout.count("24 of 24 photos (1 already done") == 1
    assert files_in("shared") == files_in("out")
    for name in files_in("out/mask"):
        assert np.array_equal(pixels(f"shared/mask/{name}"), pixels(f"out/mask/{name}"))
    for name in ("images.json", "instances.json"):
        theirs, ours = (
            [e | {"score": 0} for e in listed(f"{f}/{name}")] for f in ("shared", "out")
        )
        assert theirs == ours


def test_a_result_that_was_edited_with_its_exif_kept_is_the_users(predict):
    add_photos("given.png")
    assert predict("given.png", output="cut.png") == predict("given.png", output="cut.png") == 0
    with Image.open("cut.png") as result:
        result.rotate(180).save("cut.png", exif=result.getexif())
    edited = Path("cut.png").read_bytes()
    assert predict("given.png", output="cut.png") == 1 and Path("cut.png").read_bytes() == edited


def test_an_unedited_copy_of_a_result_is_replaced(predict, photo):
    assert predict(photo, output="cut.png") == 0
    Path("elsewhere").mkdir()
    shutil.copyfile("cut.png", "elsewhere/copy.png")
    assert predict(photo, "--save", "mask", output="elsewhere/copy.png") == 0
    assert pixels("elsewhere/copy.png").ndim == 2
    assert list(Path("elsewhere").iterdir()) == [Path("elsewhere/copy.png")]


@pytest.mark.parametrize(("output", "wall"), [("w.png", "w.png"), ("out", "out/cutout/photo.png")])
def test_not_even_overwrite_replaces_the_background(predict, photo, output, wall, capsys):
    assert predict(photo, "--save", "cutout", output=output) == 0
    before = Path(wall).read_bytes()
    assert predict(photo, "--background", wall, "--overwrite", output=output) == 1
    assert f"{wall} is an input" in capsys.readouterr().err and Path(wall).read_bytes() == before


def test_a_new_kind_of_output_is_one_entry_and_its_functions(predict, photo, monkeypatch, capsys):
    def areas(found, context):
        yield str(found.mask.sum())
        yield ""

    def names(gathered):
        return (source.name for source, _ in gathered.rows())

    files = "area/{stem}.txt", "area/{stem}.empty"
    monkeypatch.setitem(
        OUTPUTS, "area", Output("", "areas", files, gather=(("area/all.txt", "names"),))
    )
    monkeypatch.setattr(contents, "areas", areas, raising=False)
    monkeypatch.setattr(gathering, "names", names, raising=False)
    assert predict(photo, "--save", "area", "mask") == predict(photo, "--save", "area") == 0
    assert "1 already done" in capsys.readouterr().out
    assert int(Path("out/area/photo.txt").read_text()) == (pixels("out/mask/photo.png") > 0).sum()
    assert Path("out/area/all.txt").read_text() == "photo.png"


def test_a_pipe_can_be_named_by_its_path(predict):
    add_photos("given.png")
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"):
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(Path("given.png").read_bytes())
        assert predict(f"/dev/fd/{reader}", output="piped.png") == 0
    assert predict("given.png", output="named.png") == 0
    assert Path("piped.png").read_bytes() == Path("named.png").read_bytes()
