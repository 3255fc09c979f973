import pickle

import cv2
import numpy as np
import pytest

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.metrics.maps import score_map, summarize_maps


def score(levels, truth):
    return score_map(np.array([levels], np.uint8), np.array([truth], bool))


def f_of(precision, recall):
    return 1.3 * precision * recall / (0.3 * precision + recall)


def test_one_image_on_paper():
    result = pickle.loads(pickle.dumps(score([255, 128, 127, 0, 200, 130], [1, 1, 1, 0, 0, 0])))
    assert (result.precision, result.recall) == pytest.approx((2 / 4, 2 / 3))
    assert result.f == pytest.approx(f_of(2 / 4, 2 / 3))
    assert result.mae == pytest.approx((127 + 128 + 200 + 130) / 255 / 6)


def test_the_two_max_f_differ_as_defined():
    scores = [score([255, 255, 0, 0], [1, 0, 0, 0]), score([255, 0, 0, 0], [1, 1, 0, 0])]
    summary = summarize_maps(iter(scores))
    assert summary.scores["max_f"] == pytest.approx(0.75) == summary.f_curve.max()
    assert summary.scores["max_f_per_image"] == pytest.approx((f_of(0.5, 1) + f_of(1, 0.5)) / 2)
    assert summary.recall_curve[[0, 255]].tolist() == [1, 0.75]


def test_only_the_sweep_and_mae_are_stretched():
    scores = summarize_maps([score([100, 20], [1, 0])]).scores
    assert (scores["max_f"], scores["mae"], scores["f"]) == (1, 0, 0)


def test_a_constant_map_is_not_stretched():
    assert score([51, 51], [0, 0]).mae == pytest.approx(0.2)


def test_an_empty_truth_counts_zero():
    summary = summarize_maps([score([255, 0], [1, 0]), score([0, 0], [0, 0])])
    assert (summary.images, summary.empty_truths) == (2, 1)
    halved = "max_f", "max_f_per_image", "adaptive_f", "weighted_f", "precision", "recall", "f"
    assert [summary.scores[key] for key in halved] == pytest.approx([0.5] * len(halved))
    assert summary.scores["mae"] == 0


def test_a_map_is_scored_at_the_truths_size():
    truth = np.repeat([[True] * 4 + [False] * 4], 6, axis=0)
    result = score_map(np.array([[255, 0]], np.uint8), truth)
    assert (result.f, result.counts.sum()) == (1, 48)


def test_wrong_input_is_refused():
    with pytest.raises(UserError, match="uint8"):
        score_map(np.ones((2, 2), np.float32), np.ones((2, 2), bool))
    with pytest.raises(UserError, match="no maps"):
        summarize_maps([])


@pytest.mark.filterwarnings("ignore:This class will be removed")
def test_agrees_with_pysodmetrics():
    peer = pytest.importorskip("py_sod_metrics")
    rng = np.random.default_rng(0)
    f_measure, mae, scores = peer.Fmeasure(), peer.MAE(), []
    for gain in (0, 0.1, 0.4, 0.7, 1):
        truth = cv2.blur(rng.random((40, 50)), (7, 7)) > 0.75 - gain / 4
        prediction = (gain * (100 * truth + rng.integers(9, 156, truth.shape))).astype(np.uint8)
        scores.append(score_map(prediction, truth))
        for metric in (f_measure, mae):
            metric.step(prediction, truth * np.uint8(255))
    summary, expected = summarize_maps(scores), f_measure.get_results()
    assert summary.scores["max_f_per_image"] == pytest.approx(expected["fm"]["curve"].max())
    assert summary.scores["mae"] == pytest.approx(mae.get_results()["mae"])
    assert summary.precision_curve == pytest.approx(expected["pr"]["p"][::-1])
    assert summary.recall_curve == pytest.approx(expected["pr"]["r"][::-1])
