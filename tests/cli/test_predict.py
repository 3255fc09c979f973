import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.datasets.scenes import generate_scene
from conn_mask_rcnn.media.rle import decode_mask
from tests.cli.files import add_photos, files_in, listed, pixels
from tests.samples import save
from tests.tiny import scores_of

KINDS = ("map", "mask", "cutout", "overlay", "instances")


@pytest.mark.parametrize("kind", ["connnet", "instances", "rcnn"])
def test_each_kind_of_output_holds_what_the_predictor_found(kind, predict, trained):
    shutil.copy(load_dataset("scenes_train").records[0]["file_name"], "föhn 1.png")
    assert predict("föhn 1.png", "--save", *KINDS, kind=kind) == 0
    photo, found = pixels("föhn 1.png"), Predictor(trained(kind), eager=True)("föhn 1.png")
    soft, mask, cutout, overlay = (pixels(f"out/{name}/föhn 1.png") for name in KINDS[:4])
    assert found.mask.any() and np.array_equal(mask, 255 * found.mask)
    assert np.abs(soft - 255 * found.saliency).max() <= 0.501
    assert np.array_equal(cutout[cutout[..., 3] == 255, :3], photo[cutout[..., 3] == 255])
    assert np.mean((cutout[..., 3] > 127) == found.mask) > 0.95
    assert overlay.shape == photo.shape and (overlay != photo).any(2)[found.mask].mean() > 0.9
    results = listed("out/instances.json")
    assert {(r["file_name"], r["category_id"]) for r in results} == {("föhn 1.png", 1)}
    cover = sum(decode_mask(result["segmentation"]).astype(int) for result in results)
    assert cover.max() == 1 and np.mean(cover == found.mask) > 0.95


def test_a_background_colour_gives_an_opaque_cutout(predict):
    add_photos("a.png")
    assert predict("a.png", "--background", "#00b140") == 0
    assert pixels("out/cutout/a.png")[0, 0].tolist() == [0, 177, 64]


@pytest.mark.parametrize(
    ("words", "maps"),
    [
        (["in"], ["a.png", "b[1].png"]),
        (["in", "--recursive"], ["a.png", "b[1].png", "deep/a.png"]),
        (["in/**/a.*"], ["a.png", "deep/a.png"]),
        (["in/b[1].JPG"], ["b[1].png"]),
        (["in", "in/a.png", "in/../in/a.png"], ["a.png", "b[1].png"]),
        (["in/a.png", "in/deep/a.png"], ["a.png", "deep/a.png"]),
    ],
)
def test_files_folders_and_globs(predict, words, maps):
    add_photos("in/a.png", "in/b[1].JPG", "in/deep/a.png")
    for junk in ("._a.png", "Thumbs.db", "a.txt"):
        Path("in", junk).write_text("no image")
    assert predict(*words) == 0
    assert files_in("out/map") == files_in("out/mask") == maps


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["in/deep", "absent.jpg"], "absent.jpg: no such file"),
        (["in"], "--recursive"),
        (["in/deep", "--mask-threshold", "50"], "from 0 to 1"),
        (["in/deep", "--device", "abacus"], "abacus"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(predict, words, cause, capsys):
    add_photos("in/deep/a.png")
    assert predict(*words) == 1
    assert cause in capsys.readouterr().err and not Path("out").exists()


def test_one_bad_file_is_listed_and_the_rest_are_finished(predict, capsys):
    add_photos("in/a.jpg", "in/b.jpg", "in/c.jpg")
    Path("in/b.jpg").write_bytes(Path("in/b.jpg").read_bytes()[:900])
    assert predict("in") == 1
    assert "b.jpg: truncated" in capsys.readouterr().err
    assert [pixels(f"out/map/{name}").shape[1] for name in files_in("out/map")] == [60, 62]
    assert [image["file_name"] for image in listed("out/images.json")] == ["a.jpg", "c.jpg"]


def test_photos_that_share_a_stem_each_get_their_own_result(predict):
    add_photos("in/a.jpg", "in/a.png", "in/a.jpg.png", "in/b.jpg")
    assert predict("in") == 0
    widths = {name: pixels(f"out/map/{name}").shape[1] for name in files_in("out/map")}
    assert widths == {"a.jpg.png": 60, "a.png.png": 61, "a.jpg.png.png": 62, "b.png": 63}


@pytest.mark.parametrize("source", ["out/mask", "out/mask/a.png", "link"])
def test_an_input_is_never_overwritten(predict, source, capsys):
    add_photos("first.png", "out/mask/a.png")
    assert predict("first.png") == 0
    Path("link").symlink_to("out/mask")
    before = Path("out/mask/a.png").read_bytes()
    assert predict(source) == 1
    assert "is an input" in capsys.readouterr().err
    assert Path("out/mask/a.png").read_bytes() == before


@pytest.mark.parametrize("output", ["in", "in/out"])
@pytest.mark.parametrize("words", [["in", "--recursive"], ["in/**/*.png"]])
def test_a_rerun_does_not_take_its_own_results_for_photos(predict, words, output):
    add_photos("in/a.png", "in/deep/b.png")
    assert predict(*words, output=output) == 0
    first = files_in("in")
    assert predict(*words, output=output) == 0
    assert files_in("in") == first and len(listed(f"{output}/images.json")) == 2


def test_nor_does_a_rerun_after_a_run_that_broke_off(predict):
    add_photos("in/a.png")
    Path("in/out").mkdir()
    Path("in/out/mask").touch()  # the map is written, and then the mask cannot be
    assert predict("in", "--recursive", output="in/out") == 1
    Path("in/out/mask").unlink()
    assert predict("in", "--recursive", output="in/out") == 0
    assert files_in("in/out/map") == ["a.png"]


def test_the_image_list_never_claims_more_than_the_instances_beside_it_cover(predict):
    add_photos("in/a.png", "in/b.png")
    assert predict("in/a.png", "--score-threshold", 1, kind="instances") == 0
    assert predict("in", "--save", "map", kind="instances") == 0
    assert files_in("out/map") == ["a.png", "b.png"] and listed("out/instances.json") == []
    assert [image["file_name"] for image in listed("out/images.json")] == ["a.png"]


@pytest.mark.parametrize("size", [(1, 1), (50, 10_000)])
@pytest.mark.parametrize("kind", ["connnet", "instances", "rcnn"])
def test_extreme_sizes(predict, kind, size):
    save(Path("a.bmp"), generate_scene(0, *size)[0])
    assert predict("a.bmp", "--save", *KINDS, kind=kind) == 0
    assert {pixels(f"out/{name}/a.png").shape[:2] for name in KINDS[:4]} == {size}


@pytest.mark.parametrize("kind", ["instances", "rcnn"])
def test_predict_then_evaluate_gives_about_the_trainers_scores(predict, trained, scenes, kind):
    truth = scenes / "datasets" / "scenes" / "train.json"
    for folder in ("images", "masks"):
        Path(folder).mkdir()
        for image in listed(truth)["images"]:
            shutil.copy(scenes / folder / image["file_name"], folder)
    assert predict("images", kind=kind) == 0
    assert main(["evaluate", "maps", "out/map", "masks", "--json", "maps.json"]) == 0
    assert (
        main(["evaluate", "instances", "out/instances.json", str(truth), "--json", "i.json"]) == 0
    )
    scores, expected = listed("maps.json") | listed("i.json"), scores_of(trained(kind).parent)
    for key in ("f", "map_r_50"):
        assert 100 * scores[key] == pytest.approx(expected[key], abs=5)


def test_a_cutout_keeps_the_colour_profile_and_what_the_photos_own_alpha_hides(predict):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    photo = generate_scene(0, 64, 64)[0]
    opacity = np.tile(np.uint8([0, 255]), (64, 32))
    Image.fromarray(np.dstack([photo, opacity])).save("a.png", icc_profile=profile)
    assert predict("a.png", "--save", "cutout") == 0
    cut = pixels("out/cutout/a.png")
    assert not cut[:, ::2].any()
    assert cut[:, 1::2, 3].max() > 128
    assert Image.open("out/cutout/a.png").info["icc_profile"] == profile


def test_a_damaged_heic_photo_is_reported_and_not_passed_over(predict, capsys):
    add_photos("photos/a.png")
    Path("photos/IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert predict("photos") == 1
    assert "IMG_1.HEIC" in capsys.readouterr().err


def test_predictions_convert_into_a_dataset_that_keeps_the_empty_photos(predict, monkeypatch):
    Path("in/deep").mkdir(parents=True)
    shutil.copy(load_dataset("scenes_train").records[0]["file_name"], "in/deep/föhn.png")
    save(Path("in/empty.png"), np.full((40, 90, 3), 110, np.uint8))
    assert predict("in", "--recursive", "--score-threshold", 0.5, kind="instances") == 0
    monkeypatch.setenv("DETECTRON2_DATASETS", "sets")
    assert main(["convert", "predictions", "out", "in", "--name", "taught"]) == 0
    records = {Path(r["file_name"]).name: r for r in load_dataset("taught_all").records}
    assert records["empty.png"]["annotations"] == []
    masks = [label["segmentation"] for label in records["föhn.png"]["annotations"]]
    assert masks and masks == [result["segmentation"] for result in listed("out/instances.json")]


def test_predictions_without_instances_do_not_convert(predict, capsys):
    add_photos("in/a.png")
    assert predict("in") == 0
    assert main(["convert", "predictions", "out", "in", "--name", "taught"]) == 1
    assert "predict with --save instances" in capsys.readouterr().err


def test_predictions_do_not_label_another_photo_of_the_same_stem(predict, capsys):
    add_photos("in/a.jpg")
    add_photos("other/a.png")
    assert predict("in", "--save", "instances") == 0
    assert main(["convert", "predictions", "out", "other", "--name", "taught"]) == 1
    assert "other lacks photos" in capsys.readouterr().err


def test_what_is_passed_over_is_named(predict, capsys):
    add_photos("in/a.png")
    Path("in/b.dng").touch()
    Image.open("in/a.png").save(
        "in/pages.tif", save_all=True, append_images=[Image.new("L", (3, 3))]
    )
    assert predict("in") == 0
    notes = capsys.readouterr().err
    assert "format is not read: in/b.dng" in notes and "frame was read of: in/pages.tif" in notes


def test_odd_names_cost_at_most_their_own_results(predict, capsys):
    long, longest = "x" * 240, "y" * 251
    add_photos(f"in/{long}.png", f"in/{longest}.png", f"in/{longest}.jpg", "in/\udcff.png")
    Path("in/loop.png").symlink_to("loop.png")
    Path("in/\x1b[2J.png").touch()
    assert predict("in") == 1
    assert files_in("out/map") == [f"{long}.png", "\udcff.png"]
    errors = capsys.readouterr().err
    assert errors.count("error:") == 4 and "\x1b" not in errors and "\\x1b[2J.png" in errors


@pytest.mark.parametrize("kind", ["connnet", "instances"])
def test_a_photo_beyond_the_working_size_gives_what_the_predictor_does(
    predict, trained, kind, monkeypatch
):
    monkeypatch.setattr("conn_mask_rcnn.inference.assembly.WORKING_PIXELS", 150 * 150)
    monkeypatch.setattr("conn_mask_rcnn.matting.pyramid.BASE_PIXELS", 80 * 80)
    monkeypatch.setattr("conn_mask_rcnn.inference.batching._GIANT_PIXELS", 0)
    photo = Image.open(load_dataset("scenes_train").records[0]["file_name"]).resize((300, 280))
    photo.putalpha(Image.fromarray(np.arange(300) < 200 + np.zeros((280, 1))).convert("L"))
    photo.save("a.png")
    assert predict("a.png", "--save", *KINDS, kind=kind) == 0
    found = Predictor(trained(kind), eager=True)("a.png")
    assert found.mask.any() and not found.saliency[:, 200:].any()
    assert np.mean((pixels("out/mask/a.png") > 0) == found.mask) > 0.98
    assert (
        not pixels("out/map/a.png")[:, 200:].any() and not pixels("out/cutout/a.png")[:, 200:].any()
    )
    assert not any(
        decode_mask(r["segmentation"])[:, 200:].any() for r in listed("out/instances.json")
    )
