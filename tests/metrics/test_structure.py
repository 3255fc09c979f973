import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from py_sod_metrics import MAE, Emeasure, Fmeasure, Smeasure, WeightedFmeasure

from conn_mask_rcnn.media.map_files import read_map
from conn_mask_rcnn.metrics.maps import score_map, summarize_maps

pytestmark = pytest.mark.filterwarnings("ignore:This class will be removed")


def assert_as_in_pysodmetrics(*pairs):
    peer = {}
    for measure in (MAE(), Fmeasure(), Smeasure(), Emeasure(), WeightedFmeasure()):
        for prediction, truth in pairs:
            measure.step(prediction, truth * np.uint8(255))
        peer |= measure.get_results()
    expected = {
        "mae": peer["mae"],
        "s_measure": peer["sm"],
        "weighted_f": peer["wfm"],
        "max_f_per_image": peer["fm"]["curve"].max(),
        "mean_f": peer["fm"]["curve"].mean(),
        "adaptive_f": peer["fm"]["adp"],
        "max_e": peer["em"]["curve"].max(),
        "e_measure": peer["em"]["curve"].mean(),
        "adaptive_e": peer["em"]["adp"],
    }
    scores = summarize_maps(score_map(*pair) for pair in pairs).scores
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([-9, -0.1, 0, 0.1, 9]), st.sampled_from([0, 90, 900]))
def test_blobs_empty_and_full_masks_score_as_in_pysodmetrics(seed, level, contrast):
    rng = np.random.default_rng(seed)
    field = cv2.blur(rng.normal(size=rng.integers(20, 50, 2)), (7, 7))
    noisy = contrast * (field + rng.normal(0, 0.1, field.shape))
    assert_as_in_pysodmetrics((np.uint8(noisy.clip(0, 255)), field > level))


def test_published_maps_score_as_in_pysodmetrics(real_data):
    maps = sorted((real_data / "published_maps/DSS").iterdir())[:12]
    [truths] = [
        f for f in (real_data / "published_maps").iterdir() if f.is_dir() and f.name != "DSS"
    ]
    pairs = []
    for path in maps:
        truth = read_map(next(truths.glob(f"{path.stem}.*"))) > 128
        pairs.append((cv2.resize(read_map(path), truth.shape[::-1]), truth))
    assert_as_in_pysodmetrics(*pairs)


@pytest.mark.parametrize("is_object", [False, True])
def test_one_pixel_that_is_right_scores_about_1(is_object):
    truth = np.full((1, 1), is_object)
    scores = summarize_maps([score_map(truth * np.uint8(255), truth)]).scores
    assert scores["s_measure"] == 1 and scores["e_measure"] == pytest.approx(1, abs=0.01)
