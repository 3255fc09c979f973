import torch

from conn_mask_rcnn.plugin.initialization import initialize_model
from conn_mask_rcnn.plugin.ranked import RANKED, WANTS_RANKED, coco_results
from conn_mask_rcnn.training import Trainer
from tests.tiny import recipe_config, scores_of


def test_ranking_everything_leaves_what_is_kept_as_it_is(trained, tmp_path):
    cfg = recipe_config("instances", tmp_path, "MODEL.WEIGHTS", trained("instances"))
    cfg.MODEL.INSTANCES.SCORE_THRESHOLD = 0.7
    model, doubtful = initialize_model(cfg, strict=True).eval(), []
    for (sample,) in Trainer.build_test_loader(cfg, "scenes_test"):
        with torch.no_grad():
            both, plain = model([sample, sample | {WANTS_RANKED: False}])
        assert RANKED not in plain and torch.equal(both["saliency"], plain["saliency"])
        assert torch.equal(both["instances"].pred_masks, plain["instances"].pred_masks)
        torch.testing.assert_close(both["instances"].scores, plain["instances"].scores)
        kept = coco_results(both["instances"])
        assert both[RANKED][: len(kept)] == kept
        doubtful += [result["score"] for result in both[RANKED][len(kept) :]]
    assert doubtful and max(doubtful) < cfg.MODEL.INSTANCES.SCORE_THRESHOLD


def test_a_run_has_both_kinds_of_ap(trained):
    scores = scores_of(trained("instances").parent)
    assert scores["ranked_ap"] >= scores["ap"] > 0
