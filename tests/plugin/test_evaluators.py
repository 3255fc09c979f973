import json

import numpy as np
import pytest
import torch
from detectron2.evaluation import COCOEvaluator
from detectron2.structures import Instances

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.media.rle import decode_mask
from conn_mask_rcnn.plugin import InstanceEvaluator, SaliencyEvaluator
from conn_mask_rcnn.plugin.initialization import initialize_model
from conn_mask_rcnn.plugin.ranked import RANKED, coco_results
from conn_mask_rcnn.training import Trainer
from tests.tiny import recipe_config, scores_of


def truth_as_output(record, score=0.9):
    masks = torch.tensor(np.array([decode_mask(a["segmentation"]) for a in record["annotations"]]))
    scores, classes = torch.full((len(masks),), score), torch.zeros(len(masks), dtype=torch.int64)
    return Instances(masks.shape[1:], pred_masks=masks, scores=scores, pred_classes=classes)


def scores(evaluator, answer, names=("scenes_val",)):
    evaluator.reset()
    for record in (record for name in names for record in load_dataset(name).records):
        evaluator.process([record], [{"instances": answer(record)}])
    (task,) = evaluator.evaluate().values()
    return task


def test_the_truth_scores_100_and_no_detections_score_0(scenes):
    def nothing(record):
        return truth_as_output(record)[:0]

    maps, instances = SaliencyEvaluator("scenes_val"), InstanceEvaluator("scenes_val")
    perfect = scores(maps, truth_as_output) | scores(instances, truth_as_output)
    assert perfect.pop("mae") == 0
    # The lowest threshold marks every pixel, which costs the mean forms a little.
    assert perfect == pytest.approx(dict.fromkeys(perfect, 100), abs=0.4)
    assert set(scores(instances, nothing).values()) == {0}
    assert scores(maps, nothing)["f"] == 0


def test_the_keys_that_select_by_is_checked_against_are_those_of_the_scores(scenes):
    evaluator = SaliencyEvaluator("scenes_val")
    assert list(scores(evaluator, truth_as_output)) == evaluator.score_keys()
    assert {"s_measure", "weighted_f", "max_e", "adaptive_f"} < set(evaluator.score_keys())


def test_ranked_detections_are_scored_beside_the_kept_ones(scenes):
    evaluator = InstanceEvaluator("scenes_val")
    for record in load_dataset("scenes_val").records:
        everything = truth_as_output(record)
        output = {"instances": everything[:0], RANKED: coco_results(everything)}
        evaluator.process([record], [output])
    found = evaluator.evaluate()["segm"]
    assert list(found) == evaluator.score_keys()
    assert (found["ap"], found["ranked_ap"]) == pytest.approx((0, 100))


def test_an_rcnns_ranked_ap_is_that_of_cocoevaluator_whatever_predict_keeps(trained, tmp_path):
    weights = ["MODEL.WEIGHTS", trained("rcnn"), "MODEL.INSTANCES.SCORE_THRESHOLD", 1.0]
    cfg = recipe_config("rcnn", tmp_path, *weights)
    model = initialize_model(cfg, strict=True)
    ours = Trainer.test(cfg, model)["segm"]
    peer = COCOEvaluator("scenes_train", ("segm",), output_dir=str(tmp_path), use_fast_impl=False)
    theirs = Trainer.test(cfg, model, peer)["segm"]
    assert ours["ap"] < theirs["AP"] / 2
    for key in ("AP", "AP50", "AP75"):
        assert ours[f"ranked_{key.lower()}"] == pytest.approx(theirs[key])


def test_unsure_instances_are_ranked_but_stay_out_of_the_map(scenes):
    def unsure(record):
        return truth_as_output(record, score=0.3)

    assert scores(InstanceEvaluator("scenes_val"), unsure)["map_r_50"] == pytest.approx(100)
    assert scores(SaliencyEvaluator("scenes_val"), unsure)["recall"] == 0


def test_several_datasets_are_pooled_and_none_of_their_images_may_be_left_out(scenes):
    names = ("scenes_val", "scenes_test")
    val, test = (load_dataset(name).records for name in names)
    counts = [sum(len(record["annotations"]) for record in part) for part in (val, test)]

    def only_val(record):
        return truth_as_output(record)[: None if record in val else 0]

    pooled = scores(InstanceEvaluator(names), only_val, names)
    assert pooled["map_r_50"] == pytest.approx(100 * counts[0] / sum(counts))
    with pytest.raises(ValueError, match=r"6 images.*\.png"):
        scores(InstanceEvaluator(names), truth_as_output)


def test_saved_predictions_get_the_same_scores_from_connnet_evaluate(trained, scenes, tmp_path):
    run = trained("rcnn").parent
    results = run / "inference" / "scenes_train" / "instances.json"
    truth, report = scenes / "datasets" / "scenes" / "train.json", tmp_path / "scores.json"
    assert main(["evaluate", "instances", str(results), str(truth), "--json", str(report)]) == 0
    for key, value in json.loads(report.read_text()).items():
        assert 100 * value == pytest.approx(scores_of(run)[key])


def test_maps_are_saved_under_their_photos_names(scenes, tmp_path):
    scores(SaliencyEvaluator("scenes_val", str(tmp_path)), truth_as_output)
    saved = [str(scenes / "images" / path.name) for path in (tmp_path / "map").iterdir()]
    assert sorted(saved) == sorted(r["file_name"] for r in load_dataset("scenes_val").records)
