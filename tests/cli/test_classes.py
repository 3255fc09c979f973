"""Classes keep their meaning from the datasets, through training, to the scores."""

import json
from pathlib import Path

import pytest

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.classes import merge_classes, records_with_classes
from conn_mask_rcnn.datasets.loading import load_dataset
from tests.cli.files import listed
from tests.samples import coco_file, photo, save, save_json
from tests.tiny import tiny_command


@pytest.fixture(autouse=True)
def pets(tmp_path, monkeypatch):
    """Two sets of one dog, whose classes are in opposite orders."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DETECTRON2_DATASETS", raising=False)
    for name, dog in (("first", 90), ("second", 1)):
        content = coco_file()
        content["categories"][0]["id"] = content["annotations"][0]["category_id"] = dog
        del content["annotations"][1]
        for stem in "ab":
            save(Path(name, f"{stem}.jpg"), photo())
        labels = save_json(Path(f"{name}.json"), content)
        assert main(["convert", "coco", str(labels), name, "--name", name]) == 0


def ap_of(results, truth):
    assert main(["evaluate", "instances", results, truth, "--json", "scores.json"]) == 0
    return listed("scores.json")["ap50"]


def test_sets_merge_by_the_names_of_their_classes():
    datasets = [load_dataset(name) for name in ("first_all", "second_all")]
    assert merge_classes(datasets) == {"cat": 7, "dog": 90}
    for dataset in datasets:
        assert (
            records_with_classes(dataset, ["cat", "dog"])[0]["annotations"][0]["category_id"] == 1
        )


def test_an_rcnns_classes_reach_the_predictor_its_files_and_their_scores():
    settings = """DATASETS.TRAIN ('first_all','second_all') DATASETS.TEST ('second_all',)
    MODEL.ROI_HEADS.NUM_CLASSES 2 MODEL.ROI_HEADS.SCORE_THRESH_TEST 0.0"""
    assert main(tiny_command("mask_rcnn", "run", *settings.split())) == 0
    predictor = Predictor("run", score_threshold=0, mask_threshold=0.1)
    found = predictor("first/a.jpg")
    assert predictor.class_names == ("cat", "dog") and len(found.classes) == len(found.scores) > 0
    options = "--model run --output out --score-threshold 0 --mask-threshold 0.1"
    assert main(["predict", "first", *options.split()]) == 0
    results = [r for r in listed("out/instances.json") if r["file_name"] == "a.jpg"]
    names = [predictor.class_names[position] for position in found.classes]
    assert [(r["category_name"], r["category_id"]) for r in results] == [
        (name, {"cat": 7, "dog": 90}[name]) for name in names
    ]

    dog = listed("datasets/first/all.json")["annotations"][0]
    perfect = {"file_name": "a.jpg", "score": 1, "segmentation": dog["segmentation"]}
    for path, right, wrong in (
        (
            "out/instances.json",
            {"category_name": "dog", "category_id": 90},
            {"category_name": "cat", "category_id": 7},
        ),
        ("run/inference/second_all/instances.json", {"category_id": 1}, {"category_id": 7}),
    ):
        for category, expected in ((right, 1), (wrong, 0)):
            Path(path).write_text(json.dumps([perfect | category]))
            assert ap_of(path, "second.json") == pytest.approx(expected)


def test_a_model_without_classes_says_that_it_drops_them(capsys):
    assert main(tiny_command("finetune/instances", "run", "DATASETS.TRAIN", "('first_all',)")) == 0
    said = capsys.readouterr()
    assert "first_all has 2 classes (cat, dog)" in said.out + said.err
