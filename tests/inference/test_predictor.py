import io
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from conn_mask_rcnn import Predictor, UserError
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.inference.assembly import WORKING_PIXELS
from conn_mask_rcnn.media.images import read_image
from tests.samples import STORED, save


@pytest.fixture
def photos(scenes):
    """The training photos, those with the most objects first."""
    records = sorted(load_dataset("scenes_train").records, key=lambda r: -len(r["annotations"]))
    return [read_image(record["file_name"]) for record in records]


@pytest.fixture
def predictor(trained):
    return Predictor(trained("connnet"), device="cpu")


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def assert_well_formed(found, size):
    assert (found.saliency.shape, found.saliency.dtype) == (size, np.float32)
    assert np.array_equal(found.mask, found.saliency > 0.5)
    assert found.masks.shape == (len(found.scores), *size) and found.masks.dtype == bool
    assert found.masks.sum(0, dtype=np.uint8).max() <= 1
    assert list(found.scores) == sorted(found.scores, reverse=True)
    for mask, box in zip(found.masks, found.boxes, strict=True):
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        assert width and box.tolist() == [x, y, x + width, y + height]


def test_paths_pil_images_arrays_and_lists_give_the_same(predictor, photos, tmp_path):
    photo, path = photos[0], save(tmp_path / "a.png", photos[0])
    expected = predictor(photo)
    assert expected.mask.any() and expected.masks is expected.scores is expected.boxes is None
    forms = [path, str(path), Image.fromarray(photo), np.asfortranarray(photo)]
    for found in [*map(predictor, forms), *predictor(forms)]:
        torch.testing.assert_close(found.saliency, expected.saliency, atol=1e-4, rtol=0)
    assert predictor([]) == []


def test_bytes_open_files_and_any_iterable_give_the_same(predictor, photos, tmp_path):
    path, expected = save(tmp_path / "a.png", photos[0]), predictor(photos[0])
    unwound = io.BytesIO()
    unwound.write(path.read_bytes())

    def sources():
        yield from (path.read_bytes(), bytearray(path.read_bytes()), unwound)
        with path.open("rb") as file:
            yield file
        buffer = photos[0].copy()
        yield buffer
        buffer[:] = 0

    results = [*map(predictor, sources()), *predictor(sources())]
    assert len(results) == 10
    for found in results:
        assert np.array_equal(found.mask, expected.mask)
        assert np.abs(found.alpha - expected.alpha).max() < 0.02
    with path.open() as text, pytest.raises(UserError, match=r"a\.png.*text"):
        predictor(text)
    with pytest.raises(UserError, match="bytes: not an image"):
        predictor(b"<html>")


def test_a_pickle_is_small_and_predicts_the_same_from_another_folder(trained, photos, monkeypatch):
    monkeypatch.chdir(trained("instances").parent)
    predictor = Predictor("model_final.safetensors", device="cpu", score_threshold=0.2)
    stored, expected = pickle.dumps(predictor), predictor(photos[0])
    monkeypatch.chdir("/")
    copy = pickle.loads(stored)
    found = pickle.loads(pickle.dumps(copy(photos[0])))
    assert len(stored) < 2000 and copy.score_threshold == 0.2
    assert np.array_equal(found.masks, expected.masks) and np.array_equal(
        found.alpha, expected.alpha
    )


@pytest.mark.parametrize(("variable", "option", "threads"), [("1", None, 1), ("1", 3, 3)])
def test_threads_follow_the_option_and_then_the_environment(variable, option, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    predictor = Predictor("objects-fast", device="cpu", threads=option)
    options = predictor._runtime._session.get_session_options()
    assert predictor.threads == options.intra_op_num_threads == threads
    assert cv2.getNumThreads() <= threads


@pytest.mark.parametrize("kind", ["connnet", "instances", "rcnn"])
def test_batches_and_threads_keep_the_order_and_the_results(kind, trained, photos):
    predictor = Predictor(trained(kind), device="cpu", eager=kind != "instances", threads=2)
    alone = [predictor(photo) for photo in photos]
    with ThreadPoolExecutor(2) as pool:
        others = [*predictor(3 * photos), *pool.map(predictor, photos)]
    for found, expected in zip(others, 4 * alone, strict=True):
        torch.testing.assert_close(found.saliency, expected.saliency, atol=1e-3, rtol=0)
        torch.testing.assert_close(found.scores, expected.scores, atol=1e-3, rtol=0)


@pytest.mark.parametrize("orientation", STORED)
def test_a_turned_photo_gives_the_upright_prediction(predictor, photos, orientation, tmp_path):
    path = save(tmp_path / "a.png", STORED[orientation](photos[0]), orientation)
    assert np.array_equal(predictor(path).saliency, predictor(photos[0]).saliency)


@pytest.mark.parametrize(
    ("name", "mode"), [("a.tif", "CMYK"), ("a.png", "RGBA"), ("a.png", "P"), ("a.webp", "RGB")]
)
def test_colour_photos_of_any_mode_give_the_plain_prediction(
    predictor, photos, tmp_path, name, mode
):
    stored = Image.fromarray(photos[0]).convert(mode, palette=Image.Palette.ADAPTIVE)
    path = save(tmp_path / name, stored, lossless=True)
    assert iou(predictor(path).mask, predictor(photos[0]).mask) > 0.98


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)], ids=["8-bit", "16-bit"])
def test_grey_photos_give_the_prediction_of_their_rgb_copy(predictor, photos, tmp_path, scale):
    grey = photos[0][..., 0]
    found = predictor(save(tmp_path / "a.png", grey * scale))
    assert np.array_equal(found.saliency, predictor(np.dstack([grey] * 3)).saliency)


@pytest.mark.parametrize(
    ("image", "cause"),
    [("absent.jpg", "absent.jpg"), (np.zeros((4, 4, 3)), "uint8"), ([None], "expected a path")],
)
def test_what_is_no_photo_is_refused(predictor, image, cause):
    with pytest.raises(UserError, match=cause):
        predictor(image)


@pytest.mark.parametrize("kind", ["instances", "rcnn"])
def test_instances_are_ranked_tight_and_apart_and_thresholds_thin_them_out(kind, trained, photos):
    counts = []
    for threshold in (0, None, 1):
        found = Predictor(trained(kind), eager=True, score_threshold=threshold)(photos)
        for prediction, photo in zip(found, photos, strict=True):
            assert_well_formed(prediction, photo.shape[:2])
        counts.append(sum(len(prediction.masks) for prediction in found))
    assert counts[0] >= counts[1] > len(photos) and counts[2] == 0


def test_a_photo_above_the_working_size_gets_the_same_instances_at_its_own(trained, photos):
    predictor = Predictor(trained("instances"), eager=True)
    large = cv2.resize(photos[0], (2200, 2000), interpolation=cv2.INTER_NEAREST_EXACT)
    assert large.size > 3 * WORKING_PIXELS
    found, small = predictor(large), predictor(photos[0])
    assert_well_formed(found, (2000, 2200))
    assert sorted(found.masks.mean((1, 2))) == pytest.approx(sorted(small.masks.mean((1, 2))), 0.15)


def test_tta_changes_a_connnets_map_and_is_refused_for_others(trained, predictor, photos):
    plain, averaged = predictor(photos[0]), Predictor(trained("connnet"), tta=True)(photos[0])
    assert iou(plain.mask, averaged.mask) > 0.7 and (plain.saliency != averaged.saliency).any()
    with pytest.raises(UserError, match="for ConnNet"):
        Predictor(trained("instances"), tta=True)


def test_the_default_cpu_path_matches_eager_and_then_needs_no_torch(trained, photos, scenes):
    weights = trained("instances")
    fast, eager = (Predictor(weights, device="cpu", eager=flag)(photos) for flag in (False, True))
    for found, expected in zip(fast, eager, strict=True):
        assert_well_formed(found, expected.mask.shape)
        assert iou(found.mask, expected.mask) > 0.97 and len(found.masks) == len(expected.masks)
    code = """import sys; from conn_mask_rcnn import Predictor
found = Predictor(sys.argv[1], device="cpu")(sys.argv[2])
sys.exit("torch" in sys.modules or not found.mask.any())"""
    subprocess.run([sys.executable, "-c", code, weights, scenes / "images/00000.png"], check=True)


def test_batches_read_only_a_few_photos_ahead(predictor, photos):
    source = iter(100 * photos[:1])
    next(predictor.batches(source))
    assert len(list(source)) > 80


def test_batches_takes_a_single_path_as_one_photo(predictor, scenes):
    assert [len(batch) for batch in predictor.batches(str(scenes / "images/00000.png"))] == [1]


def test_it_reports_to_nobody_and_a_fork_exits(trained, tmp_path):
    code = """import os, sys; from conn_mask_rcnn import Predictor
predictor = Predictor(sys.argv[1], device="cpu", threads=2)
if pid := os.fork():
    os.waitpid(pid, 0)"""
    Predictor(trained("instances"), device="cpu")
    cache = shutil.copytree(
        f"{os.environ['XDG_CACHE_HOME']}/conn_mask_rcnn", tmp_path / "conn_mask_rcnn"
    )
    environment = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", code, trained("instances")]
    subprocess.run(command, check=True, env=environment, timeout=120)
    assert list(tmp_path.iterdir()) == [cache]
