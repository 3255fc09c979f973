"""A canvas, a choice of objects, the results to check, and datasets for other tools."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.cli import predict as command
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.rle import decode_mask
from conn_mask_rcnn.media.video import read_frames
from conn_mask_rcnn.ownership import RECORD_FILE
from tests.cli.files import add_photos, files_in, listed, pixels
from tests.samples import save, save_clip


@pytest.fixture
def group(predict, trained):
    """The prediction of in/group.png, which has several instances."""
    predictor = Predictor(trained("instances"), eager=True)
    photos = (read_image(record["file_name"]) for record in load_dataset("scenes_train").records)
    photo = next(photo for photo in photos if len(predictor(photo).masks) > 1)
    return predictor(save(Path("in/group.png"), photo))


def deepest_point(mask):
    depth = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3)
    return "{1},{0}".format(*np.unravel_index(depth.argmax(), depth.shape))


def test_a_canvas_gives_one_size_and_new_options_make_results_anew(predict, capsys):
    add_photos("in/a.png", "in/b.png")
    options = "in", "--save", "thumbnail", "--format", "jpg", "--canvas"
    assert predict(*options, "80x45") == 0
    assert files_in("out") == ["images.json", "thumbnail/a.jpg", "thumbnail/b.jpg"]
    assert predict(*options, "90x50", "--background", "white") == 0
    pictures = list(Path("out").rglob("*.jpg"))
    assert [pixels(path).shape for path in pictures] == [(50, 90, 3)] * 4
    sizes = np.array([path.stat().st_size for path in pictures])
    for _ in range(2):
        assert predict(*options, "90x50", "--background", "white", "--quality", 20) == 0
    assert ([path.stat().st_size for path in pictures] < sizes).all()
    assert capsys.readouterr().out.count("2 already done") == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--save thumbnail", "--canvas"),
        ("--canvas 0x10", "canvas"),
        ("--canvas 10x10 --margin 0.5", "margin"),
        ("--quality 0 --format jpg", "quality"),
        ("--quality 80", "JPEG"),
        ("--instance 0", "from 1"),
        ("--point 5,5", '"instances"'),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(predict, options, cause, capsys):
    add_photos("a.png")
    assert predict("a.png", *options.split()) == 1
    assert cause in capsys.readouterr().err and not Path("out").exists()


@pytest.mark.parametrize("option", ["--canvas=10", "--point=1,2,3", "--box=a,b,c,d"])
def test_numbers_that_are_badly_written_name_their_option(predict, option, capsys):
    with pytest.raises(SystemExit):
        predict("a.png", option)
    assert f"argument {option.partition('=')[0]}" in capsys.readouterr().err


def test_each_way_to_choose_gives_its_objects_also_over_an_earlier_result(predict, group, capsys):
    for options, masks in (
        (["--instance", 2], group.masks[1:2]),
        (["--point", deepest_point(group.masks[0])], group.masks[:1]),
        (["--not-point", deepest_point(group.masks[0])], group.masks[1:]),
        (["--instance", 1, "--instance", 2], group.masks[:2]),
    ):
        assert predict("in", "--save", "mask", *options, kind="instances") == 0
        assert np.array_equal(pixels("out/mask/group.png") > 0, masks.any(0))
    assert predict("in", "--instance", 99, kind="instances") == 1
    assert "group.png: there is no instance 99" in capsys.readouterr().err


@pytest.mark.parametrize(("options", "model"), [([], "objects"), (["--point=1,1"], "instances")])
def test_a_choice_changes_the_default_model(predict, options, model, monkeypatch):
    def stop(args, device):
        raise SystemExit(args.model)

    add_photos("a.png")
    monkeypatch.setattr(command, "predictor_of", stop)
    with pytest.raises(SystemExit, match=model):
        main(["predict", "a.png", "--output", "out", *options])


def test_a_point_chooses_for_a_whole_video(predict, group):
    save_clip(Path("clip.mkv"), [group.subject.photo.pixels] * 3)
    options = "--save", "mask", "--point", deepest_point(group.masks[1])
    assert predict("clip.mkv", *options, kind="instances", output="mask.mkv") == 0
    masks = np.array([frame.pixels[..., 0] > 127 for frame in read_frames(Path("mask.mkv"))])
    assert len(masks) == 3 and masks[:, group.masks[1]].mean() > 0.8
    assert masks[:, group.masks[0]].mean() < 0.1


def test_empty_results_are_named_and_shown_until_they_are_put_right(predict, group, capsys):
    save(Path("in/blank.png"), np.full((40, 90, 3), 110, np.uint8))
    assert predict("in", "--save", "review", kind="instances") == 0
    assert "blank.png" in capsys.readouterr().err
    confidences = [image["confidence"] for image in listed("out/images.json")]
    assert confidences == pytest.approx([0, group.confidence], abs=0.001)
    assert {"review/photos/blank.jpg", "review/sheet.jpg"} <= set(files_in("out"))
    shutil.rmtree("out/review/photos")
    assert predict("in", "--save", "mask", kind="instances") == 0
    assert not Path("out/review/sheet.jpg").exists()


def test_a_doubtful_result_is_named_and_a_sure_one_is_not(predict, group, capsys, monkeypatch):
    for limit, is_named in ((group.confidence + 0.01, True), (group.confidence - 0.01, False)):
        for module in ("writer", "contents"):
            monkeypatch.setattr(f"conn_mask_rcnn.predict.{module}.DOUBTFUL", limit)
        assert predict("in", "--save", "review", "--overwrite", kind="instances") == 0
        said = capsys.readouterr()
        assert ("1 doubtful" in said.out) == ("group.png" in said.err) == is_named
        assert Path("out/review/photos/group.jpg").exists() == is_named


def test_a_folder_from_before_confidences_is_added_to(predict):
    add_photos("in/a.png", "in/b.png")
    assert predict("in/a.png") == 0
    with closing(sqlite3.connect(Path("out", RECORD_FILE))) as record:
        record.execute("DROP TABLE confidences")
    assert predict("in") == 0
    assert ["confidence" in image for image in listed("out/images.json")] == [False, True]


@pytest.mark.parametrize("kind", ["instances", "connnet"])
def test_both_datasets_hold_the_instances_and_convert_back(predict, group, kind, monkeypatch):
    save(Path("in/deep/blank.png"), np.full((40, 90, 3), 110, np.uint8))
    shutil.copy("in/deep/blank.png", "in/deep+blank.png")
    options = "--recursive", "--save", "instances", "yolo", "coco"
    assert predict("in/group.png", *options, kind=kind) == predict("in", *options, kind=kind) == 0
    results = [each for each in listed("out/instances.json") if each["file_name"] == "group.png"]
    masks = [decode_mask(each["segmentation"]) for each in results]
    names = ["deep%2Bblank.jpg", "deep+blank.jpg", "group.jpg"]

    labels, photos = "out/coco/annotations/instances_train.json", "out/coco/images/train"
    coco = COCO(labels)
    assert sorted(image["file_name"] for image in coco.imgs.values()) == files_in(photos) == names
    assert masks and np.array_equal([coco.annToMask(a) for a in coco.imgToAnns[1]], masks)
    monkeypatch.setenv("DETECTRON2_DATASETS", "datasets")
    assert main(["convert", "coco", labels, photos, "--name", "back"]) == 0

    description = yaml.safe_load(Path("out/yolo/data.yaml").read_text())
    assert description["names"] == {0: "salient"}
    assert files_in(Path("out/yolo", description["train"])) == names
    lines = Path("out/yolo/labels/train/group.txt").read_text().splitlines()
    for line, mask in zip(lines, masks, strict=True):
        position, *numbers = map(float, line.split())
        corners = np.rint(np.reshape(numbers, (-1, 2)) * mask.shape[::-1]).astype(np.int32)
        filled = cv2.fillPoly(np.zeros(mask.shape, np.uint8), [corners], 1)
        assert position == 0 and np.count_nonzero(filled != mask) <= 0.05 * mask.sum()


def test_the_frames_that_lack_the_chosen_object_are_counted(predict, group, capsys, monkeypatch):
    frames = [replace(group, ids=np.arange(len(group.masks)) + shift) for shift in (0, 0, 50)]
    monkeypatch.setattr(Predictor, "video", lambda _, clip: (frames.pop(0) for _ in clip))
    save_clip(Path("clip.mkv"), [group.subject.photo.pixels] * 3)
    assert predict("clip.mkv", "--instance", "1", kind="instances", output="cut.mkv") == 0
    assert "1 of 3 frames of clip.mkv" in capsys.readouterr().err
