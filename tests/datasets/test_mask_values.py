"""Masks whose values are ids, and conversions that have plainly misread theirs."""

import cv2
import numpy as np
import pytest

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.coco import union_mask
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.masks import read_binary_mask, read_instance_labels
from tests.samples import box, labels, paletted, save, save_pairs

OBJECT = box(20, 20, 40, 50)
TRIMAP = np.select([OBJECT, box(17, 17, 43, 53)], [1, 3], 2).astype(np.uint8)


@pytest.mark.parametrize("read", [read_binary_mask, read_instance_labels])
@pytest.mark.parametrize("stored", [TRIMAP, paletted(TRIMAP), np.dstack([TRIMAP] * 3)])
def test_of_a_trimap_only_the_object_is_foreground(tmp_path, read, stored):
    assert np.array_equal(read(save(tmp_path / "a.png", stored)), OBJECT)


def test_two_ids_and_no_0_do_not_say_which_is_the_object(tmp_path):
    path = save(tmp_path / "a.png", OBJECT.astype(np.uint8) + 1)
    with pytest.raises(UserError, match=r"a\.png.*--foreground"):
        read_binary_mask(path)
    assert np.array_equal(read_binary_mask(path, [2]), OBJECT)


@pytest.mark.parametrize("levels", [(0, 38, 75, 38), (0, 38, 147, 15), (0, 50, 100, 150)])
def test_flat_levels_without_white_are_ids(tmp_path, levels):
    path = save(tmp_path / "a.png", np.uint8(levels)[labels()])
    assert np.array_equal(read_binary_mask(path), labels() > 0)


def test_shares_of_votes_and_soft_edges_keep_the_published_threshold(tmp_path):
    votes = np.uint8([0, 43, 170, 106])[labels()]
    soft = cv2.GaussianBlur(np.where(OBJECT, 200, 0).astype(np.uint8), (0, 0), 2)
    for levels in (votes, soft):
        assert np.array_equal(read_binary_mask(save(tmp_path / "a.png", levels)), levels > 128)


@pytest.mark.parametrize(
    ("kind", "ground", "level", "outcome"),
    [
        ("binary", 30, 90, "empty"),
        ("binary", 5, 9, "foreground"),
        ("instances", 2, 1, "foreground"),
    ],
)
def test_a_conversion_of_only_empty_or_full_masks_stops_until_the_values_are_named(
    tmp_path, monkeypatch, capsys, kind, ground, level, outcome
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path / "sets"))
    mask = np.where(OBJECT, level, ground).astype(np.uint8)
    save_pairs(tmp_path / "photos", tmp_path / "masks", mask=mask)
    command = ["convert", kind, "photos", "masks", "--name", "own"]
    assert main(command) != 0 and not (tmp_path / "sets").exists()
    message = capsys.readouterr().err
    assert "masks" in message and outcome in message and "--foreground" in message
    assert main([*command, "--foreground", str(level)]) == 0
    assert np.array_equal(union_mask(load_dataset("own_all").records[0]), OBJECT)


@pytest.mark.parametrize("read", [read_binary_mask, read_instance_labels])
def test_a_white_rim_around_dark_ids_is_void(tmp_path, read):
    levels = np.zeros((60, 80), np.uint8)
    levels[8:52, 8:72], levels[10:50, 10:40], levels[10:50, 40:70] = 255, 38, 75
    found = read(save(tmp_path / "a.png", levels))
    assert np.array_equal(found > 0, np.isin(levels, (38, 75)))
