"""`convert --instances`, with a detector and a segmenter whose answers are known."""

from pathlib import Path

import numpy as np
import pytest

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.coco import union_mask
from conn_mask_rcnn.datasets.convert.answers import Detection
from conn_mask_rcnn.datasets.convert.division import divide_mask
from conn_mask_rcnn.datasets.convert.instance_masks import MaskDivider
from conn_mask_rcnn.datasets.convert.sources import Options, convert_folders, divide_masks
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.media.rle import decode_mask
from tests.samples import save

LEFT, RIGHT = (10, 20, 50, 90), (50, 20, 90, 90)


def filled(*boxes, scale=1):
    mask = np.zeros((100 * scale, 140 * scale), bool)
    for x0, y0, x1, y1 in np.array(boxes, int).reshape(-1, 4) * scale:
        mask[y0:y1, x0:x1] = True
    return mask


def divide(mask, *detections):
    return divide_mask(mask, [Detection(*d) for d in detections], lambda boxes: map(filled, boxes))


def instances(division):
    return [division.owners == number for number in range(1, division.owners.max() + 1)]


def test_an_arm_that_the_segmenter_missed_goes_with_the_body_that_it_leaves():
    right, arm = (54, 30, 90, 90), (50, 20, 100, 25)  # it reaches over the other's head
    mask = filled(LEFT, right, arm)
    division = divide(mask, (LEFT, "person", 0.9), (right, "person", 0.9))
    assert not division.is_doubtful
    assert [m.tolist() for m in instances(division)] == [
        filled(LEFT, arm).tolist(),
        filled(right).tolist(),
    ]


@pytest.mark.parametrize(("name", "count"), [("handbag", 1), ("cup", 1), ("dog", 2)])
def test_a_held_thing_goes_with_its_holder(name, count):
    thing = (50, 50, 70, 70)
    division = divide(filled(LEFT, thing), (LEFT, "person", 0.9), (thing, name, 0.9))
    assert (division.owners.max(), division.is_doubtful) == (count, False)


def test_a_second_box_of_one_object_and_an_object_that_is_not_salient_make_no_instance():
    boxes = [(LEFT, "cat", 0.9), ((10, 22, 50, 90), "dog", 0.8), ((0, 0, 140, 100), "bed", 0.9)]
    assert np.array_equal(divide(filled(LEFT), *boxes).owners, filled(LEFT))


@pytest.mark.parametrize(("gap", "is_doubtful"), [(2, True), (30, False)])
def test_parts_that_no_box_names_are_instances_but_doubtful_where_a_branch_may_part_them(
    gap, is_doubtful
):
    division = divide(filled(LEFT, (50 + gap, 20, 90 + gap, 90)))
    assert (division.owners.max(), division.is_doubtful) == (2, is_doubtful)


def test_a_division_that_hangs_on_an_unsure_box_is_doubtful():
    assert divide(filled(LEFT, RIGHT), (LEFT, "cow", 0.9), (RIGHT, "cow", 0.6)).is_doubtful


@pytest.mark.parametrize("scale", [1, 10])
def test_a_dataset_keeps_its_outlines_marks_its_doubts_and_asks_nothing_twice(scale, tmp_path):
    masks = {"empty": filled(scale=scale), "sure": filled(LEFT, RIGHT, scale=scale)}
    masks["sure"][0, 0] = True
    masks["unsure"] = masks["sure"]
    for shade, (name, mask) in enumerate(masks.items()):
        save(tmp_path / f"photos/{name}.png", np.full((*mask.shape, 3), shade, np.uint8))
        save(tmp_path / f"masks/{name}.png", mask)

    def detect(photo):
        score = 0.9 if photo[0, 0, 0] == 1 else 0.6
        left, right = (tuple(scale * side for side in box) for box in (LEFT, RIGHT))
        return [Detection(left, "cow", 0.9), Detection(right, "cow", score)]

    def segment(photo, boxes):
        return ((filled(box / scale, scale=scale), 1.0) for box in boxes)

    binary = convert_folders("binary", tmp_path / "photos", tmp_path / "masks", Options())
    first, again = (
        divide_masks(binary, MaskDivider(detector, "a", segmenter, "b", tmp_path / "store"))
        for detector, segmenter in ((detect, segment), (None, None))
    )
    split = first.splits["all"]
    assert split == again.splits["all"]
    assert (split.kind, split.labelled_by) == ("instances", "a and b")
    for record, mask in zip(split.records, masks.values(), strict=True):
        assert np.array_equal(union_mask(record), mask)
        assert (
            sum(decode_mask(a["segmentation"]).sum() for a in record["annotations"]) == mask.sum()
        )
    assert [[a["iscrowd"] for a in r["annotations"]] for r in split.records] == [[], [0, 0], [1]]


def test_the_command_parts_two_cats_in_one_mask(tmp_path, monkeypatch):
    from skimage import data

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DETECTRON2_DATASETS", "datasets")
    photo = np.full((300, 520, 3), 235, np.uint8)
    cat = data.chelsea()[::2, ::2]
    photo[70:220, 20:246], photo[70:220, 274:500] = cat, cat[:, ::-1]
    mask = (photo != 235).any(2)
    mask[140:150, 246:274] = True
    for part in ("TR", "TE"):
        save(Path(f"DUTS/DUTS-{part}-Image/{part}.png"), photo)
        save(Path(f"DUTS/DUTS-{part}-Mask/{part}.png"), mask)
    assert main(["convert", "duts", "DUTS", "--instances", "--contact-sheet", "sheet.png"]) == 0
    (record,) = load_dataset("duts_instances_train").records
    assert sorted(label["bbox"][0] > 200 for label in record["annotations"]) == [False, True]
    assert np.array_equal(union_mask(record), mask) and Path("sheet.png").is_file()
