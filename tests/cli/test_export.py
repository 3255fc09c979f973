import cv2
import numpy as np
import onnxruntime
import pytest
from skimage import data

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.media.images import read_image


def test_the_file_alone_gives_the_predictors_zero_one_and_many_objects(trained, tmp_path):
    weights, path = trained("instances"), tmp_path / "model.onnx"
    options = ["--mask-threshold", "0.6", "--score-threshold", "0.5"]
    assert main(["export", "--model", str(weights), "--output", str(path), *options]) == 0
    assert list(tmp_path.iterdir()) == [path] and b"site-packages" not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    assert names == ["saliency", "mask", "masks", "scores", "boxes"]

    predictor = Predictor(weights, eager=True, mask_threshold=0.6, score_threshold=0.5)
    photos = [read_image(record["file_name"]) for record in load_dataset("scenes_train").records]
    photos += [np.full((40, 90, 3), 110, np.uint8), photos[0].repeat(5, 0).repeat(5, 1)]
    counts = set()
    for photo in photos:
        found, expected = session.run(None, {"image": photo}), predictor(photo)
        saliency, mask, masks, scores, boxes = found
        assert np.abs(saliency - expected.saliency).max() < 0.02
        assert masks.shape == expected.masks.shape and masks.dtype == mask.dtype == bool
        assert np.count_nonzero(masks != expected.masks) <= 0.002 * mask.size
        assert scores == pytest.approx(expected.scores, abs=0.02)
        assert boxes == pytest.approx(expected.boxes, abs=1)
        counts.add(len(masks))
    assert counts >= {0, 1, 3}


@pytest.mark.parametrize(
    ("kind", "name", "cause"), [("rcnn", "a.onnx", "is an R-CNN"), ("connnet", "a.pth", ".onnx")]
)
def test_what_cannot_be_exported_is_refused(kind, name, cause, trained, tmp_path, capsys):
    assert main(["export", "--model", str(trained(kind)), "--output", str(tmp_path / name)]) == 1
    assert cause in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_a_file_of_the_users_is_not_replaced_without_overwrite(trained, tmp_path, capsys):
    (path := tmp_path / "theirs.onnx").write_text("mine")
    command = ["export", "--model", str(trained("connnet")), "--output", str(path)]
    assert main(command) == 1
    assert path.read_text() == "mine" and "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 0
    assert onnxruntime.InferenceSession(path).get_inputs()[0].name == "image"


def test_an_int8_file_with_a_matte_gives_the_predictors_alpha(tmp_path):
    path, photo = tmp_path / "model.onnx", data.astronaut()
    assert main(["export", "--model", "objects-fast", "-o", str(path), "--int8", "--matte"]) == 0
    session = onnxruntime.InferenceSession(path)
    assert [output.name for output in session.get_outputs()] == ["alpha", "saliency", "mask"]
    predictor = Predictor("objects-fast", device="cpu")
    for image in (photo, cv2.resize(photo, (1101, 1203))):
        alpha = session.run(["alpha"], {"image": image})[0]
        assert np.abs(alpha - predictor(image).alpha).mean() < 0.02
        assert ((alpha > 0.05) & (alpha < 0.95)).any()
