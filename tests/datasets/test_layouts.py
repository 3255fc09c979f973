"""Each row of the table, on a miniature of its release and on real samples where there are any."""

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from conn_mask_rcnn.datasets.convert.sources import Options, convert_release
from conn_mask_rcnn.datasets.layouts import LAYOUTS
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.rle import decode_mask
from tests.samples import COLOURS, box, grey, labels, photo, save, save_pairs


def convert(layout, source, **options):
    return convert_release(LAYOUTS[layout], source, Options(**options))


def members(layout, source):
    splits = convert(layout, source).splits
    return {key: [r["file_name"] for r in split.records] for key, split in splits.items()}


@pytest.mark.parametrize(
    ("layout", "images", "masks", "split"),
    [
        ("ilso", "ILSO/image", "ILSO/GT", "all"),
        ("ecssd", "Images", "ground_truth_mask", "all"),
        ("pascal-s", "datasets/imgs/pascal", "datasets/masks/pascal", "all"),
        ("pascal-s", "pascal", "mask", "all"),
        ("duts", "DUTS-TE/DUTS-TE-Image", "DUTS-TE/DUTS-TE-Mask", "test"),
        ("duts", "duts_tr/image", "duts_tr/GT", "train"),
        ("dut-omron", "DUT-OMRON-image", "pixelwiseGT-new-PNG", "all"),
        ("msra10k", "MSRA10K_Imgs_GT/Imgs", "MSRA10K_Imgs_GT/Imgs", "all"),
        ("msra-b", ".", ".", "all"),
        ("soc", "ValSet/Imgs", "ValSet/Instance GT/GT", "val"),
    ],
)
def test_folders_are_found(tmp_path, layout, images, masks, split):
    save_pairs(tmp_path / images, tmp_path / masks, "ab")
    (tmp_path / "__MACOSX" / images).mkdir(parents=True)
    assert members(layout, tmp_path) == {split: ["a.jpg", "b.jpg"]}


def test_ilso_prefers_its_1000_lists(tmp_path):
    save_pairs(tmp_path / "imgs", tmp_path / "gt", "abcd")
    (tmp_path / "ImageSets").mkdir()
    lists = {"train_id": "a\nd", "train_id_1000": "a", "val_id_1000": "b", "test_id": "c"}
    for name, text in lists.items():
        (tmp_path / "ImageSets" / f"{name}.txt").write_text(text)
    assert members("ilso", tmp_path) == {"train": ["a.jpg"], "val": ["b.jpg"], "test": ["c.jpg"]}
    assert convert("ilso", tmp_path).notes == ["images left out because no list names them: 1"]
    with pytest.raises(UserError, match="own splits"):
        convert("ilso", tmp_path, fractions=(0.5, 0.25, 0.25))


def test_msra_b_tests_on_what_both_lists_leave(tmp_path):
    save_pairs(tmp_path / "image", tmp_path / "annotation")
    (tmp_path / "train_cvpr2013.txt").write_text("c.png")
    assert members("msra-b", tmp_path) == {"train": ["c.jpg"]}
    (tmp_path / "valid_cvpr2013.txt").write_text("a.png")
    assert members("msra-b", tmp_path) == {"train": ["c.jpg"], "val": ["a.jpg"], "test": ["b.jpg"]}


def test_hku_is_reads_matlab_lists(tmp_path):
    expected = {"train": ["0004.png", "0005.png"], "val": ["0006.png"], "test": ["0007.png"]}
    for split, names in expected.items():
        savemat(
            tmp_path / f"{split}ImgSet.mat", {f"{split}ImgSet": np.array(names, object)[:, None]}
        )
        for name in names:
            save(tmp_path / "imgs" / name, photo())
            save(tmp_path / "gt" / name, labels() > 0)
    assert members("hku-is", tmp_path) == expected


def test_pascal_s_ignores_stray_bitmaps(tmp_path):
    save_pairs(tmp_path / "pascal", tmp_path / "mask", "1")
    save(tmp_path / "pascal" / "1.bmp", photo())
    assert members("pascal-s", tmp_path) == {"all": ["1.jpg"]}


def test_a_name_in_two_of_duts_splits_is_refused(tmp_path):
    for part in ("TR", "TE"):
        save_pairs(tmp_path / f"DUTS-{part}-Image", tmp_path / f"DUTS-{part}-Mask", "a")
    with pytest.raises(UserError, match=r"(?s)two splits.*a\.jpg"):
        convert("duts", tmp_path)


def test_soc_keeps_photos_whose_binary_mask_is_empty(tmp_path):
    root = tmp_path / "TrainSet"
    save_pairs(root / "Imgs", root / "gt", "a")
    save_pairs(root / "Imgs", root / "gt", "b", mask=0 * labels())
    save(root / "Instance gt" / "gt" / "a.PNG", COLOURS[labels()])
    records = convert("soc", tmp_path).splits["train"].records
    assert [len(record["annotations"]) for record in records] == [3, 0]
    save(root / "gt" / "b.png", grey(labels() > 0))
    with pytest.raises(UserError, match="has no instance mask"):
        convert("soc", tmp_path)


@pytest.mark.parametrize(
    ("layout", "folder", "paint"), [("sed1", "1obj", (255, 0, 0)), ("sed2", "2obj", (0, 0, 255))]
)
def test_sed_needs_two_votes(tmp_path, layout, folder, paint):
    root = tmp_path / folder / "cat"
    save(root / "src_color" / "cat.png", photo())
    save(root / "src_bw" / "cat.png", photo()[..., 0])
    for number, right in enumerate((20, 30, 40)):
        painted = photo()
        painted[box(10, 10, 20, right)] = paint
        save(root / "human_seg" / f"cat_{number}.png", painted)
    (record,) = convert(layout, tmp_path).splits["all"].records
    assert np.array_equal(
        decode_mask(record["annotations"][0]["segmentation"]), box(10, 10, 20, 30)
    )


def test_class_folders(tmp_path):
    for name in ("bear", "kite"):
        save_pairs(tmp_path / "i" / "images" / name, tmp_path / "i" / "ground_truth" / name, "1")
        save_pairs(tmp_path / "t" / name / "Src", tmp_path / "t" / name / "Src", "1")
    save(tmp_path / "t" / "bear" / "Src" / "unlabelled.jpg", photo())
    assert members("icoseg", tmp_path / "i") == {"all": ["bear/1.jpg", "kite/1.jpg"]}
    assert members("thur15k", tmp_path / "t") == {"all": ["bear/Src/1.jpg", "kite/Src/1.jpg"]}


def test_a_wrong_or_ambiguous_folder_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"ECSSD.*convert binary"):
        convert("ecssd", tmp_path)
    for copy in "ab":
        save_pairs(tmp_path / copy / "images", tmp_path / copy / "masks", "1")
    with pytest.raises(UserError, match=r"both.*layout"):
        convert("ecssd", tmp_path)


@pytest.mark.parametrize(
    ("layout", "folder", "masks", "count"),
    [
        ("duts", "DUTS-TR", "DUTS-TR-Mask", 1058),
        ("ecssd", "ECSSD", "ground_truth_mask", 100),
        ("msra10k", "MSRA10K_Imgs_GT", "Imgs", 18),
    ],
)
def test_real_masks_equal_their_binarised_sources(real_data, layout, folder, masks, count):
    (split,) = convert(layout, real_data / folder).splits.values()
    assert len(split.records) == count
    for record in split.records:
        with Image.open(
            (real_data / folder / masks / record["file_name"]).with_suffix(".png")
        ) as source:
            expected = np.asarray(source.convert("L")) > 128
        assert np.array_equal(decode_mask(record["annotations"][0]["segmentation"]), expected)


def test_real_instances_are_all_there(real_data):
    splits = convert("ilso", real_data / "salient_instances").splits
    counts = {
        key: sum(len(r["annotations"]) for r in split.records) for key, split in splits.items()
    }
    assert counts == {"train": 749, "val": 138, "test": 285}
