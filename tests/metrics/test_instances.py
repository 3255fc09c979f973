import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from conn_mask_rcnn.datasets.coco import make_annotation
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.rle import encode_mask
from conn_mask_rcnn.metrics.instances import score_instances
from tests.samples import box

KEYS = "map_r_50", "map_r_70", "ap", "ap50", "ap70", "ap75", "boundary_ap"


def strip(start, stop):
    return encode_mask(box(0, start, 1, stop, (1, 100)))


def truth(*labels, image_id=1):
    annotations = [make_annotation(strip(*label[:2]), *label[2:]) for label in labels]
    return {"image_id": image_id, "height": 1, "width": 100, "annotations": annotations}


def found(start, stop, score, image_id=1, category=0):
    rle = strip(start, stop)
    return {"image_id": image_id, "category_id": category, "segmentation": rle, "score": score}


def map_r(detections, *truths):
    return score_instances(detections, list(truths))["map_r_50"]


def test_perfect_detections_score_one_silently(capsys):
    scores = score_instances([found(0, 10, 0.9)], [truth((0, 10))])
    assert scores == pytest.approx(dict.fromkeys(KEYS, 1))
    assert capsys.readouterr().out == ""


def test_a_duplicate_is_a_false_positive():
    detections = [found(0, 10, 0.9), found(0, 10, 0.8), found(20, 30, 0.7)]
    assert map_r(detections, truth((0, 10), (20, 30))) == pytest.approx((1 + 2 / 3) / 2)


def test_detections_are_pooled_and_precision_is_enveloped():
    detections = [found(0, 10, 0.8), found(20, 30, 0.7), found(0, 10, 0.9, image_id=2)]
    truths = truth((0, 10), (20, 30), (40, 50)), truth(image_id=2)
    assert map_r(detections, *truths) == pytest.approx((2 / 3 + 2 / 3) / 3)


@pytest.mark.parametrize(
    ("stop", "region", "coco"), [(5, "map_r_50", "ap50"), (7, "map_r_70", "ap70")]
)
def test_an_iou_at_the_threshold_counts_for_coco_only(stop, region, coco):
    scores = score_instances([found(0, stop, 1)], [truth((0, 10))])
    assert (scores[region], scores[coco]) == pytest.approx((0, 1))


def test_equal_scores_rank_in_the_order_of_the_image_ids():
    hit, miss = found(0, 10, 0.5, image_id=10), found(0, 10, 0.5, image_id=9)
    truths = truth((0, 10), image_id=10), truth(image_id=9)
    assert map_r([hit, miss], *truths) == map_r([miss, hit], *truths) == 0.5


def test_nothing_found_or_nothing_to_find_scores_zero():
    assert set(score_instances([], [truth((0, 10))]).values()) == {0}
    assert set(score_instances([found(0, 10, 1)], [truth()]).values()) == {0}


def test_detections_on_a_crowd_are_ignored():
    detections = [found(50, 60, 0.9), found(60, 70, 0.8), found(0, 10, 0.7)]
    assert map_r(detections, truth((0, 10), (50, 100, 0, True))) == 1


def test_categories_are_averaged():
    detections = [found(0, 10, 0.9), found(20, 30, 0.8)]
    assert map_r(detections, truth((0, 10, 0), (20, 30, 1))) == 0.5


def test_a_detection_in_an_unknown_image_is_refused():
    with pytest.raises(UserError, match="image 9"):
        map_r([found(0, 10, 1, image_id=9)], truth((0, 10)))


def test_coco_ap_equals_pycocotools():
    rng = np.random.default_rng(0)
    truths, detections = [], []
    for image in range(12):
        labels = [(x, x + 20, int(rng.integers(2)), rng.random() < 0.1) for x in (10, 40, 70)]
        truths.append(truth(*labels, image_id=image))
        for start, stop, category, _ in labels * 2:
            left, right = rng.integers(-7, 8, 2)
            detections.append(found(start + left, stop + right, rng.random(), image, category))
    scores = score_instances(detections, truths)

    labels = [a | {"image_id": r["image_id"]} for r in truths for a in r["annotations"]]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image, "height": 1, "width": 100} for image in range(12)],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [
            label | {"id": number, "area": coco_mask.area(label["segmentation"])}
            for number, label in enumerate(labels, start=1)
        ],
    }
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(detections), "segm")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    expected = *evaluation.stats[:3], evaluation.eval["precision"][4, :, :, 0, -1].mean()
    assert [scores[key] for key in ("ap", "ap50", "ap75", "ap70")] == pytest.approx(expected)
    assert 0 < scores["ap75"] < scores["ap70"] < scores["ap50"] < 1


def boundary_scores(masks, true_mask, *, crowd=None):
    """For one 300 x 400 image, whose bands are 10 pixels wide. Earlier masks score less."""
    labels = [make_annotation(encode_mask(true_mask))]
    if crowd is not None:
        labels.insert(0, make_annotation(encode_mask(crowd), 0, True))
    detections = [
        {"image_id": 1, "category_id": 0, "segmentation": encode_mask(mask), "score": score}
        for score, mask in enumerate(masks)
    ]
    image = {"image_id": 1, "height": 300, "width": 400, "annotations": labels}
    scores = score_instances(detections, [image])
    return scores["ap"], scores["boundary_ap"]


def square(inset):
    return box(50 + inset, 50 + inset, 250 - inset, 250 - inset, (300, 400))


def test_boundary_ap_is_stricter_about_a_large_objects_outline():
    # The masks' IoU is 0.96. The bands share 196^2 - 180^2 of 200^2 - 176^2 pixels, or 2 / 3.
    assert boundary_scores([square(2)], square(0)) == pytest.approx((1, 0.4))


def test_boundary_ap_ranks_by_score_and_needs_the_masks_to_match_too():
    assert boundary_scores([square(0), square(20)], square(0))[1] == pytest.approx(0.5)
    ring = square(0) & ~square(10)
    assert boundary_scores([ring], square(0)) == (0, 0)


def test_boundary_ap_ignores_a_detection_deep_inside_a_crowd():
    crowd, inside = box(0, 300, 300, 400, (300, 400)), box(99, 330, 140, 370, (300, 400))
    assert boundary_scores([square(0), inside], square(0), crowd=crowd) == pytest.approx((1, 1))
