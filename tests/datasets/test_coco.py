import json

import pytest

from conn_mask_rcnn.datasets.coco import read_coco
from conn_mask_rcnn.errors import UserError
from tests.samples import coco_file, save_json


def test_categories_become_positions_and_empty_images_stay(tmp_path):
    coco = read_coco(save_json(tmp_path / "a.json", coco_file()))
    assert list(coco.categories.items()) == [(7, "cat"), (90, "dog")]
    first, second = coco.records
    assert [(a["category_id"], a["iscrowd"], a["bbox"]) for a in first["annotations"]] == [
        (1, 0, [10, 5, 20, 20]),
        (0, 1, [0, 0, 2, 60]),
    ]
    assert (second["image_id"], second["annotations"]) == (5, [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("spell", [str, float])
def test_other_encodings_and_spellings_of_numbers_read_the_same(tmp_path, encoding, spell):
    content = coco_file()
    content["images"][0] |= {"height": spell(60)}
    content["annotations"][0] |= {
        "image_id": spell(11),
        "category_id": spell(90),
        "iscrowd": spell(0),
    }
    path = tmp_path / "saved.json"
    path.write_text(json.dumps(content, indent=2), encoding=encoding, newline="\r\n")
    assert read_coco(path) == read_coco(save_json(tmp_path / "clean.json", coco_file()))


@pytest.mark.parametrize(
    ("table", "change", "cause"),
    [
        ("images", {"id": 11}, r"images\[1\].*used twice"),
        ("images", {"width": 80.5}, "width, 80.5, is not a whole number"),
        ("images", {"file_name": None}, "wrong type"),
        ("images", {"width": 10**8, "height": 10**8}, "more than the limit"),
        ("annotations", {"segmentation": []}, "connnet convert boxes"),
        ("annotations", {"segmentation": [[0, 0, 700, 700] * 4000]}, "outlines are longer"),
        ("categories", {"id": 90}, "used twice"),
        ("annotations", {"image_id": 3}, "no image has"),
        ("annotations", {"category_id": 1}, "no category has"),
        ("annotations", {"segmentation": {}}, "has no 'size'"),
    ],
)
def test_malformed_entries_are_named(tmp_path, table, change, cause):
    content = coco_file()
    content[table][1] |= change
    with pytest.raises(UserError, match=rf"a\.json.*{cause}"):
        read_coco(save_json(tmp_path / "a.json", content))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"images": [', "not valid JSON"),
        ("[]", "not a COCO"),
        pytest.param("[" * 10**6, "nested too deeply", id="deep"),
    ],
)
def test_other_files_are_refused(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_coco(tmp_path / "a.json")
