import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.cocoeval import COCOeval

from conn_mask_rcnn.media.rle import encode_mask
from conn_mask_rcnn.metrics.instances import InstanceMatches, _by_position, _index
from conn_mask_rcnn.metrics.mistakes import count_mistakes


def strip(start, end):
    mask = np.zeros((80, 200), bool)
    mask[:, start:end] = True
    return encode_mask(mask)


def random_set(seed):
    rng, truths, detections = np.random.default_rng(seed), [], []
    for image in range(6):
        spans = [(left, left + rng.integers(5, 140)) for left in rng.integers(3, 60, image % 4)]
        labels = [{"category_id": int(rng.integers(2)), "segmentation": strip(*s)} for s in spans]
        truths.append({"image_id": image, "height": 80, "width": 200, "annotations": labels})
        for label, (left, right) in zip(2 * labels, 2 * spans, strict=True):
            shifted = strip(left + rng.integers(-3, 3), right + rng.integers(0, 15))
            detections.append(
                label | {"image_id": image, "segmentation": shifted, "score": rng.random()}
            )
    return detections, truths


@given(st.integers(0, 999))
def test_ap_at_each_size_is_that_of_pycocotools(seed):
    detections, truths = random_set(seed)
    found, labels, categories = _by_position(detections, truths)
    peer = COCOeval(_index(labels, truths), _index(found, truths), "segm")
    peer.params.catIds = categories
    peer.evaluate(), peer.accumulate(), peer.summarize()
    by_size = InstanceMatches(detections, truths, by_size=True).masks
    curves = [matches.precisions(np.ones(6)) for matches in by_size.values()]
    assert [-1 if c is None else c.mean() for c in curves] == pytest.approx(
        peer.stats[[0, 3, 4, 5]]
    )


def test_a_weight_counts_an_image_that_often():
    detections, truths = random_set(0)
    weights = np.array([1, 0, 1, 2, 1, 1])
    repeated = [
        [each for each in entries if each["image_id"] != 1]
        + [each | {"image_id": 9} for each in entries if each["image_id"] == 3]
        for entries in (detections, truths)
    ]
    weighted = InstanceMatches(detections, truths).scores(weights)
    assert weighted == pytest.approx(InstanceMatches(*repeated).scores(np.ones(6)))


@pytest.mark.parametrize(
    ("found", "mistakes"),
    [
        ([(0, 40), (40, 90)], {}),
        ([(0, 90)], {"merges": 1}),
        ([(0, 40), (40, 65), (65, 90)], {"splits": 1}),
        ([(0, 40)], {"misses": 1}),
        ([], {"misses": 2}),
        ([(0, 40), (40, 90), (100, 120), (160, 190)], {"false alarms": 1}),
    ],
)
def test_each_mistake_counts_once_and_as_one_kind(found, mistakes):
    counts = count_mistakes(
        [strip(*s) for s in found], [strip(0, 40), strip(40, 90)], [strip(150, 200)]
    )
    assert {kind: count for kind, count in counts.items() if count} == mistakes
