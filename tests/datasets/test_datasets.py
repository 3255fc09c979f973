import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from conn_mask_rcnn.datasets.loading import list_datasets, load_dataset
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.rle import decode_mask
from tests.samples import labels

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "dataset_v1"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """A copy of the first format's fixture, which every release must open. Never regenerate it."""
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path / "moved"))
    return shutil.copytree(VERSION_1, tmp_path / "moved")


def names(dataset):
    return [Path(record["file_name"]).stem for record in load_dataset(dataset).records]


def test_version_1_opens_after_a_move(root):
    assert list_datasets() == ["tiny_train"]
    dataset = load_dataset("tiny_train")
    assert (dataset.kind, dataset.categories, dataset.category_ids) == (
        "instances",
        ["salient"],
        [1],
    )
    assert [len(record["annotations"]) for record in dataset.records] == [3, 1, 0]
    first = dataset.records[0]
    assert first["file_name"] == str(root / "photos" / "a.jpg")
    assert (first["height"], first["width"], first["image_id"]) == (60, 80, 1)
    for number, label in enumerate(first["annotations"], start=1):
        assert np.array_equal(decode_mask(label["segmentation"]), labels() == number)
        assert (label["category_id"], label["iscrowd"]) == (0, 0)
    assert first["annotations"][2]["bbox"] == [10, 50, 60, 1]


def test_folds_never_change():
    assert [names(f"tiny_train@{fold}of3") for fold in (1, 2, 3)] == [["a"], ["b"], ["c"]]
    assert sorted(names("tiny_train@not2of3") + names("tiny_train@2of3")) == ["a", "b", "c"]


@pytest.mark.parametrize("fold", ["0of3", "4of3", "1of4", "1of1", "half", ""])
def test_impossible_folds_are_refused(fold):
    with pytest.raises(UserError, match="fold"):
        load_dataset(f"tiny_train@{fold}")


def test_a_missing_public_set_says_how_to_get_it():
    with pytest.raises(UserError, match=r"(?s)MSRA-B from https:.*connnet convert msra-b"):
        load_dataset("msra_b_val")


def test_an_unknown_name_lists_the_sets():
    with pytest.raises(UserError, match="Datasets there: tiny_train"):
        load_dataset("tiny")


def test_missing_photos_are_named(root):
    (root / "photos" / "b.jpg").unlink()
    with pytest.raises(UserError, match=r"(?s)not found.*b\.jpg"):
        load_dataset("tiny_train")


@pytest.mark.parametrize(
    ("info", "cause"), [({"format_version": 2}, "Upgrade"), ({}, "convert coco")]
)
def test_newer_and_foreign_files_are_refused(root, info, cause):
    path = root / "tiny" / "train.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"info": info}))
    with pytest.raises(UserError, match=cause):
        load_dataset("tiny_train")
