import pytest

from conn_mask_rcnn.datasets.splits import (
    read_name_list,
    shuffled_positions,
    split_by_fractions,
    split_by_lists,
)
from conn_mask_rcnn.errors import UserError

NAMES = ["a b.jpg", "scan.01.JPG", "cafe\u0301.png", "other.jpg"]


@pytest.mark.parametrize(
    "text",
    [
        "a b\nscan.01\ncafé\n",
        "\ufeffa b\r\n\r\nscan.01 \r\ncafé",
        "a b.png\nscan.01.jpg\ncafé.png\na b.png",
        "imgs\\a b.jpg\n./scan.01\nCAFÉ",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    assert split_by_lists(NAMES, {"train": tmp_path / "list.txt"}) == {"train": [0, 1, 2]}


def test_all_problems_of_the_lists_come_in_one_message(tmp_path):
    lists = {"train": tmp_path / "train.txt", "test": tmp_path / "test.txt"}
    lists["train"].write_text("a b\nghost")
    lists["test"].write_text("a b.jpg")
    with pytest.raises(UserError, match=r"(?s)'ghost'.*a b\.jpg.*two"):
        split_by_lists(NAMES, lists)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "a".encode("utf-16"), "UTF-8"),
        ("a.txt", b"\n", "empty"),
        ("a.mat", b"a", "MATLAB"),
    ],
)
def test_unreadable_lists_are_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read_name_list(tmp_path / name)


def test_the_real_msra_b_lists(real_data):
    lists = sorted((real_data / "MSRA-B_lists").glob("*.txt"))
    assert [len(set(read_name_list(path))) for path in lists] == [2500, 500]


@pytest.mark.parametrize(
    ("count", "fractions", "sizes"),
    [
        (100, (0.7, 0.1, 0.2), {"train": 70, "val": 10, "test": 20}),
        (3, (0.9, 0.05, 0.05), {"train": 1, "val": 1, "test": 1}),
        (10, (0.8, 0, 0.2), {"train": 8, "test": 2}),
    ],
)
def test_fractions_use_every_image_once(count, fractions, sizes):
    splits = split_by_fractions([f"{i}.jpg" for i in range(count)], fractions)
    assert {split: len(members) for split, members in splits.items()} == sizes
    assert sorted(i for members in splits.values() for i in members) == list(range(count))


@pytest.mark.parametrize("fractions", [(80, 10, 10), (1.2, -0.2, 0), (0.5, 0.1, 0.1)])
def test_other_fractions_are_refused(fractions):
    with pytest.raises(UserError, match="add up to 1"):
        split_by_fractions(NAMES, fractions)


def test_the_shuffle_never_changes():
    # SHA-256 of these letters begins with ca, 3e, 2e, 18 and 3f.
    assert shuffled_positions("abcde") == [3, 2, 1, 4, 0]
