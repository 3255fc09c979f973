import errno
from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.loading import list_datasets, load_dataset
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.rle import decode_mask, encode_mask
from conn_mask_rcnn.ownership import RECORD_FILE
from tests import samples
from tests.samples import COLOURS, STORED, coco_file, labels, photo, save, save_json

PHOTOS, MASKS, OUTPUT = Path("my photos"), Path("masks"), Path("datasets/own")


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.delenv("DETECTRON2_DATASETS", raising=False)
    monkeypatch.chdir(tmp_path)
    samples.save_pairs(PHOTOS, MASKS)


def convert(kind, *options):
    sources = {"coco": ["own.json", PHOTOS], "boxes": [MASKS, PHOTOS]}.get(kind, [PHOTOS, MASKS])
    return main(["convert", kind, *map(str, sources), "--name", "own", *options])


def first_masks():
    record = load_dataset("own_all").records[0]
    return np.array([decode_mask(label["segmentation"]) for label in record["annotations"]])


def test_instances_are_standard_coco(capsys):
    save(MASKS / "c.png", 0 * labels())
    assert convert("instances") == 0
    assert capsys.readouterr().out.splitlines()[2].split()[:5] == [
        "own_all",
        "3",
        "6",
        "1",
        "22.4%",
    ]
    coco = COCO(OUTPUT / "all.json")
    masks = [coco.annToMask(label) for label in coco.imgToAnns[1]]
    assert np.array_equal(masks, [labels() == number for number in (1, 2, 3)])


def test_binary_has_one_annotation_and_moves_with_its_photos(tmp_path, monkeypatch):
    assert convert("binary") == 0
    Path("elsewhere").mkdir()
    for folder in (PHOTOS, OUTPUT.parent):
        folder.rename("elsewhere" / folder)
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path / "elsewhere" / "datasets"))
    assert load_dataset("own_all").kind == "binary"
    assert np.array_equal(first_masks(), [labels() > 0])


def test_own_coco_keeps_its_ids_and_crowds():
    save_json(Path("own.json"), coco_file())
    assert convert("coco", "--into", "val") == 0
    dataset = load_dataset("own_val")
    assert (dataset.categories, dataset.category_ids) == (["cat", "dog"], [7, 90])
    assert [record["image_id"] for record in dataset.records] == [11, 5]
    found = [(a["category_id"], a["iscrowd"]) for a in dataset.records[0]["annotations"]]
    assert found == [(1, 0), (0, 1)]


def test_coco_photos_must_exist_and_fit(capsys):
    content = coco_file()
    content["images"][0]["file_name"] = "gone.jpg"
    content["images"][1]["width"] = 81
    save_json(Path("own.json"), content)
    assert convert("coco") == 1
    message = capsys.readouterr().err
    assert "gone.jpg is not under" in message and "b.jpg: size mismatch" in message


def test_one_message_names_every_bad_file_and_nothing_is_written(capsys):
    save(MASKS / "a.png", labels()[:50])
    (PHOTOS / "b.jpg").write_bytes((PHOTOS / "b.jpg").read_bytes()[:-100])
    save(MASKS / "c.png", cv2.GaussianBlur(COLOURS[labels()], (0, 0), 1))
    assert convert("instances") == 1
    message = capsys.readouterr().err
    for problem in ("a.jpg: size mismatch", "b.jpg: truncated", "c.png: anti-aliased"):
        assert problem in message
    assert not OUTPUT.parent.exists()


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("kind", ["binary", "coco"])
@pytest.mark.parametrize("as_stored", [False, True])
def test_labels_end_up_on_the_upright_photo(capsys, orientation, kind, as_stored):
    save(PHOTOS / "a.jpg", STORED[orientation](photo()), orientation)
    mask = STORED[orientation if as_stored else 1](labels() > 0)
    save(MASKS / "a.png", mask)
    content = coco_file()
    content["images"][0] |= {"height": mask.shape[0], "width": mask.shape[1]}
    content["annotations"] = [{"image_id": 11, "category_id": 7, "segmentation": encode_mask(mask)}]
    save_json(Path("own.json"), content)
    assert convert(kind, *["--labels-as-stored"] * as_stored) == 0
    assert np.array_equal(first_masks(), [labels() > 0])
    assert ("EXIF" in capsys.readouterr().out) == (orientation != 1)


def test_a_sideways_mask_is_refused_with_the_fix(capsys):
    save(PHOTOS / "a.jpg", STORED[6](photo()), 6)
    save(MASKS / "a.png", STORED[6](labels()))
    assert convert("binary") == 1
    assert "add --labels-as-stored" in capsys.readouterr().err


def test_dividing_again_leaves_no_stale_split():
    assert convert("binary") == convert("binary", "--split", "0.4", "0.3", "0.3") == 0
    assert list_datasets() == ["own_test", "own_train", "own_val"]
    assert convert("binary", "--split", "0.7", "0", "0.3") == 0
    assert list_datasets() == ["own_test", "own_train"]


def test_a_split_can_be_added_unless_it_leaks(capsys):
    Path("train.txt").write_text("a\nb")
    Path("test.txt").write_text("c")
    assert convert("binary", "--train-list", "train.txt") == 0
    assert convert("binary", "--test-list", "test.txt") == 0
    assert convert("binary", "--val-list", "test.txt") == 1
    assert "two splits" in capsys.readouterr().err
    assert list_datasets() == ["own_test", "own_train"]


def test_a_file_of_the_users_is_not_overwritten():
    before = save_json(OUTPUT / "all.json", coco_file()).read_text()
    assert convert("binary") == 1
    assert (OUTPUT / "all.json").read_text() == before


@pytest.mark.parametrize("options", [[], ["--split", "0.5", "0", "0.5"]])
def test_an_edited_dataset_is_replaced_or_removed_only_when_asked(capsys, options):
    assert convert("instances") == 0
    file = OUTPUT / "all.json"
    file.write_text(edited := file.read_text().replace("salient", "dog"))
    assert convert("instances", *options) == 1
    assert "all.json" in capsys.readouterr().err
    assert file.read_text() == edited and list_datasets() == ["own_all"]
    assert convert("instances", *options, "--overwrite") == 0
    assert load_dataset(list_datasets()[0]).categories == ["salient"]


def test_a_dataset_without_a_record_can_be_converted_again():
    assert convert("instances") == 0
    (OUTPUT / RECORD_FILE).unlink()
    assert convert("binary") == 1
    assert convert("instances") == 0  # the same bytes
    assert convert("binary") == 0


def test_a_full_disk_leaves_the_earlier_dataset(monkeypatch):
    assert convert("binary", "--split", "0.4", "0.3", "0.3") == 0
    before = {path: path.read_bytes() for path in OUTPUT.iterdir()}
    write_text = Path.write_text

    def fail_on_the_last_split(path, *args, **kwargs):
        if "test.json" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_text(path, *args, **kwargs)

    monkeypatch.setattr(Path, "write_text", fail_on_the_last_split)
    assert convert("instances", "--split", "0.4", "0.3", "0.3") == 1
    assert {path: path.read_bytes() for path in OUTPUT.iterdir()} == before


@pytest.mark.parametrize(
    "options",
    [
        ["--name", "../up"],
        ["--name", "a@b"],
        ["--into", "val", "--split", "1", "0", "0"],
        ["--contact-sheet", "sheet.txt"],
    ],
)
def test_bad_options_write_nothing(options):
    assert convert("binary", *options) == 1
    assert not OUTPUT.parent.exists()


def test_the_contact_sheet_shows_the_labels():
    assert convert("instances", "--contact-sheet", "labelled.png") == 0
    samples.save_pairs(PHOTOS, MASKS, mask=0 * labels())
    assert convert("instances", "--foreground", "1", "--contact-sheet", "empty.png") == 0
    assert np.mean(read_image("labelled.png") != read_image("empty.png")) > 0.05


def test_the_contact_sheet_replaces_its_own_kind_and_never_a_photo():
    before = (PHOTOS / "a.jpg").read_bytes()
    assert convert("binary", "--contact-sheet", str(PHOTOS / "a.jpg")) == 1
    assert (PHOTOS / "a.jpg").read_bytes() == before
    for name in 2 * ("sheet.png", "sheet.jpg"):
        assert convert("binary", "--contact-sheet", name) == 0


def test_a_file_of_only_crowds_is_refused_until_they_are_taken_as_objects(capsys):
    content = coco_file()
    content["annotations"][0]["iscrowd"] = 1
    save_json(Path("own.json"), content)
    assert convert("coco") == 1 and "--crowds-as-objects" in capsys.readouterr().err
    assert convert("coco", "--crowds-as-objects") == 0
    assert [a["iscrowd"] for a in load_dataset("own_all").records[0]["annotations"]] == [0, 0]


@pytest.mark.parametrize(
    ("folder", "files", "names", "is_joined"),
    [
        ("in", ["a.jpg", "b.jpg"], ["C:\\upload\\1\\a.JPG", "C:\\upload\\1\\b.jpeg"], True),
        ("val", ["a.jpg", "b.jpg"], ["data/val/a.jpg", "data/val/b.jpg"], True),
        ("in", ["a_mask.png", "b.jpg"], ["a.jpg", "b.jpg"], False),
        ("in", ["a.png", "b.jpg"], ["a.jpg", "b.jpg"], False),
        ("val", ["a.jpg", "b.jpg"], ["train/a.jpg", "train/b.jpg"], False),
        ("day2", ["a.jpg", "b.jpg"], ["day1/a.jpg", "day2/b.jpg"], False),
        ("day2", ["a.jpg", "b.jpg", "../day1/c.jpg"], ["day1/a.jpg", "day1/b.jpg"], False),
    ],
)
def test_a_missing_photo_is_never_joined_with_another_file(capsys, folder, files, names, is_joined):
    content = coco_file()
    for file in files:
        save(Path(folder, file), photo())
    for image, name in zip(content["images"], names, strict=True):
        image["file_name"] = name
    command = [
        "convert",
        "coco",
        str(save_json(Path("own.json"), content)),
        folder,
        "--name",
        "own",
    ]
    assert main(command) == (not is_joined)
    assert is_joined or "--loose-names" in capsys.readouterr().err
    assert main([*command, "--loose-names"]) == 0


def test_pictures_that_are_not_read_are_named(capsys):
    (PHOTOS / "d.dng").touch()
    assert convert("binary") == 0 and "d.dng" in capsys.readouterr().out


@pytest.mark.slow
def test_sam_turns_a_box_into_its_object_and_the_dataset_says_so():
    disc = cv2.circle(np.zeros((120, 160), np.uint8), (80, 60), 30, 1, -1)
    save(PHOTOS / "a.jpg", np.uint8([(40, 90, 40), (230, 60, 30)])[disc])
    (MASKS / "a.txt").write_text("0 0.5 0.5 0.4 0.53")
    assert convert("boxes", "--sam-size", "256") == 0
    (mask,) = first_masks()
    assert (mask & disc).sum() / (mask | disc).sum() > 0.9
    assert "sam2.1" in COCO(OUTPUT / "all.json").dataset["info"]["model_labelled_by"]
