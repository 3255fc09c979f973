import pytest

from conn_mask_rcnn.datasets.convert.pairing import pair_folders
from conn_mask_rcnn.errors import UserError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def paired(images, masks):
    return {pair.name: pair.masks[0].name for pair in pair_folders(images, masks)}


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("a.JPG", "a.PNG"),
        ("a.jpeg", "a_mask.png"),
        ("IMG 1.jpg", "img 1-GT.png"),
        ("a.jpg", "a.jpg.png"),
        ("cafe\u0301 猫.jpg", "café 猫.png"),
        ("face_mask.jpg", "face_mask_mask.png"),
    ],
)
def test_spellings_pair_up(tmp_path, photo, mask):
    touch(tmp_path / "i", photo, f"._{photo}", "Thumbs.db")
    touch(tmp_path / "m", mask, ".DS_Store")
    assert paired(tmp_path / "i", tmp_path / "m") == {photo: mask}


@pytest.mark.parametrize(
    ("masks", "photo", "mask"),
    [(".", "a.jpg", "a.png"), (".", "a.png", "a_gt.png"), ("masks", "a.jpg", "a.png")],
)
def test_masks_beside_or_below_their_photos(tmp_path, masks, photo, mask):
    touch(tmp_path, photo, f"{masks}/{mask}")
    assert paired(tmp_path, tmp_path / masks) == {photo: mask}


def test_equal_names_in_class_folders_stay_apart(tmp_path):
    touch(tmp_path, "i/cat/1.jpg", "i/dog/1.jpg", "m/cat/1.png", "m/dog/1.png")
    pairs = pair_folders(tmp_path / "i", tmp_path / "m")
    assert [(p.name, p.masks[0].parent.name) for p in pairs] == [
        ("cat/1.jpg", "cat"),
        ("dog/1.jpg", "dog"),
    ]


def test_every_unpaired_file_is_named(tmp_path):
    touch(tmp_path / "i", "alone.jpg", "twin.jpg", "twin.png", "two.jpg")
    touch(tmp_path / "m", "orphan.png", "twin.bmp", "two.png", "two.bmp")
    with pytest.raises(UserError) as error:
        pair_folders(tmp_path / "i", tmp_path / "m")
    for problem in (
        "alone.jpg: has no mask",
        "orphan.png: has no photo",
        "twin.bmp: fits both",
        "two.jpg: has several",
    ):
        assert problem in str(error.value)
