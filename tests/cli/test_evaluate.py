import json
from pathlib import Path

import numpy as np
import pytest

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.media.rle import encode_mask
from tests.samples import box, coco_file, grey, labels, photo, save, save_json

MASK = labels() > 0
DOG = {"category_id": 90, "segmentation": encode_mask(box(5, 10, 25, 30)), "score": 0.9}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluate(*arguments):
    """The scores, or None if the command refused."""
    status = main(["evaluate", *map(str, arguments), "--json", "scores.json"])
    return None if status else json.loads(Path("scores.json").read_text())


def evaluate_results(results, *options, processed=None, truth=None):
    if processed is not None:
        images = [
            {"id": i, "file_name": n, "height": 60, "width": 80, "has_classes": False}
            for i, n in enumerate(processed)
        ]
        save_json(Path("out/images.json"), images)
    results_path = save_json(Path("out/instances.json"), results)
    return evaluate(
        "instances", results_path, save_json(Path("gt.json"), truth or coco_file()), *options
    )


def test_published_maps_get_their_published_scores(real_data):
    scores = evaluate("maps", real_data / "published_maps/DSS", real_data / "published_maps/gt")
    assert (round(scores["max_f"], 4), round(scores["mae"], 4)) == (0.8439, 0.1213)
    assert round(scores["max_f_per_image"], 3) == 0.804


def test_maps_meet_their_masks_however_those_were_saved(capsys):
    for name in ("gt/a_mask.png", "gt/b.PNG", "gt/c.png"):
        save(Path(name), MASK.astype(np.uint8))
    save(Path("gt/c.jpg"), photo())
    save(Path("maps/a.png"), grey(MASK))
    save(Path("maps/b.jpg.png"), MASK.astype(np.uint16) * 65535)
    save(Path("maps/c.png"), np.dstack([grey(MASK)] * 3))
    save(Path("maps/spare.png"), grey(~MASK))
    perfect = dict.fromkeys(["max_f", "max_f_per_image", "precision", "recall", "f"], 1)
    assert evaluate("maps", "maps", "gt").items() > (perfect | {"mae": 0}).items()
    output = capsys.readouterr().out
    assert "3 images, 0 with empty ground truth" in output and "beta^2 = 0.3" in output


def test_extra_scores_are_means_over_images():
    peer = pytest.importorskip("py_sod_metrics")
    measures = structure, alignment, weighted = (
        peer.Smeasure(),
        peer.Emeasure(),
        peer.WeightedFmeasure(),
    )
    for name, prediction in {"a.png": grey(MASK), "b.png": photo()[..., 0] // 2}.items():
        save(Path("gt", name), MASK)
        save(Path("maps", name), prediction)
        for measure in measures:
            measure.step(prediction, grey(MASK))
    scores = evaluate("maps", "maps", "gt", "--boundary")
    assert scores["boundary_f"] == 0.5
    assert scores["s_measure"] == pytest.approx(structure.get_results()["sm"])
    assert scores["e_measure"] == pytest.approx(alignment.get_results()["em"]["curve"].mean())
    assert scores["weighted_f"] == pytest.approx(weighted.get_results()["wfm"])


@pytest.mark.parametrize(
    ("maps", "cause"),
    [
        ([], "b.png: no prediction"),
        (["b.bmp", "b.tif"], "b.bmp or"),
        (["b.png"], "b.png: not an image"),
    ],
)
def test_missing_maps_are_refused(capsys, maps, cause):
    for name in ("gt/a.png", "gt/b.png", "maps/a.png"):
        save(Path(name), MASK)
    for name in maps:
        Path("maps", name).touch()
    assert evaluate("maps", "maps", "gt") is None
    assert cause in capsys.readouterr().err
    assert not Path("scores.json").exists()


def test_any_results_join_on_image_id():
    assert evaluate_results([DOG | {"image_id": 11}])["map_r_70"] == 1
    assert evaluate_results([DOG | {"image_id": 5}])["map_r_70"] == 0
    assert evaluate_results([])["ap"] == 0


def test_classes_count_unless_ignored():
    cat = [DOG | {"image_id": 11, "category_id": 7}]
    assert evaluate_results(cat)["map_r_50"] == 0
    assert evaluate_results(cat, "--class-agnostic")["map_r_50"] == 1


@pytest.mark.parametrize(("ours", "theirs"), [("", ""), ("val/", ""), ("", "data\\val\\")])
def test_predicts_results_join_on_file_name(capsys, ours, theirs):
    truth = coco_file()
    for image in truth["images"]:
        image["file_name"] = theirs + image["file_name"]
    names = [f"{ours}{stem}.jpg" for stem in "abc"]
    results = [DOG | {"image_id": 5, "category_id": 1, "file_name": name} for name in names[::2]]
    assert evaluate_results(results, processed=names, truth=truth)["map_r_70"] == 1
    assert "Ignored 1 detections" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("results", "processed", "cause"),
    [
        ([DOG | {"file_name": "a.jpg"}], ["a.jpg"], "b.jpg"),
        ([], ["b.jpg"], "a.jpg"),
        ([], ["x/a.jpg", "y/a.jpg", "b.jpg"], "x/a.jpg and y/a.jpg"),
        ([DOG | {"file_name": "z.jpg"}], None, "none of its images"),
        ([DOG | {"image_id": 3}], None, "no image 3"),
        ([DOG | {"image_id": 11, "category_id": 1}], None, "--class-agnostic"),
        ([DOG | {"image_id": 11, "score": float("nan")}], None, "score is nan"),
        ([DOG | {"image_id": 11, "segmentation": encode_mask(MASK.T)}], None, "mask is 60 x 80"),
        ([{"image_id": 11, "category_id": 7, "score": 1}], None, "has no 'segmentation'"),
        (coco_file(), None, "list of detections"),
    ],
)
def test_results_that_cannot_be_scored_are_refused(capsys, results, processed, cause):
    assert evaluate_results(results, processed=processed) is None
    assert cause in capsys.readouterr().err


def test_the_scores_never_overwrite_an_input():
    save_json(Path("scores.json"), [])
    assert evaluate("instances", "scores.json", save_json(Path("gt.json"), coco_file())) is None
    assert Path("scores.json").read_text() == "[]"


def test_maps_of_0_and_1_are_masks_unless_others_beside_them_are_not():
    for name in ("a.png", "b.png"):
        save(Path("gt", name), MASK)
        save(Path("maps", name), MASK.astype(np.uint8))
    assert evaluate("maps", "maps", "gt")["f"] == 1
    save(Path("maps/b.png"), grey(MASK))
    assert evaluate("maps", "maps", "gt")["f"] == 0.5


@pytest.mark.parametrize("truth", [box(59, 0, 60, 9), box(59, 79, 60, 80), np.ones((1, 1), bool)])
def test_structure_scores_are_finite_for_an_object_on_the_last_row(truth):
    save(Path("gt/a.png"), truth)
    save(Path("maps/a.png"), grey(truth))
    assert 0.9 < evaluate("maps", "maps", "gt", "--structure")["s_measure"] <= 1


def test_equal_scores_rank_by_image_id_as_in_pycocotools():
    truth = coco_file()  # it lists image 11, with the dog, before image 5
    assert (
        evaluate_results([DOG | {"image_id": 11}, DOG | {"image_id": 5}], truth=truth)["ap"] == 0.5
    )


def test_only_crowds_are_refused_until_they_are_taken_as_objects(capsys):
    truth = coco_file()
    truth["annotations"] = [truth["annotations"][0] | {"iscrowd": 1}]
    assert evaluate_results([DOG | {"image_id": 11}], truth=truth) is None
    assert "--crowds-as-objects" in capsys.readouterr().err
    assert (
        evaluate_results([DOG | {"image_id": 11}], "--crowds-as-objects", truth=truth)["ap"] > 0.99
    )


def test_a_file_of_the_users_is_not_replaced_by_the_scores():
    save_json(Path("scores.json"), {"notes": 1})
    assert evaluate_results([]) is None
    assert json.loads(Path("scores.json").read_text()) == {"notes": 1}


def test_earlier_scores_are_replaced_unless_they_were_edited(capsys):
    scores = Path("scores.json")
    assert evaluate_results([])["ap"] == 0
    scores.write_bytes(scores.read_bytes())
    assert evaluate_results([DOG | {"image_id": 11}])["ap"] == pytest.approx(1)
    edited = scores.read_text().replace("}", ', "note": "for table 2"}')
    scores.write_text(edited)
    assert evaluate_results([]) is None
    assert scores.read_text() == edited and "scores.json" in capsys.readouterr().err
