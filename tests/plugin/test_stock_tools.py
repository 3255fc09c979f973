"""Detectron2's own classes, unchanged, on this project's configs, weights and datasets."""

import json

import numpy as np
import pytest
import timm
import torch
from detectron2.config import LazyCall, instantiate
from detectron2.data import MetadataCatalog, build_detection_test_loader
from detectron2.engine import DefaultPredictor, DefaultTrainer
from detectron2.evaluation import COCOEvaluator, inference_on_dataset
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_model
from detectron2.utils.visualizer import Visualizer
from skimage import data

from conn_mask_rcnn import Predictor, UserError
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.config import list_configs
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.plugin import ConnectivityMaskHead, UpsampleConvMaskHead, load_config, model_zoo
from conn_mask_rcnn.plugin.initialization import initialize_model
from tests.tiny import recipe_config, scores_of, tiny_config

pytestmark = pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")


class UnscoredTrainer(DefaultTrainer):
    def build_writers(self):
        return []


def train_with_stock(cfg):
    cfg.INPUT.MIN_SIZE_TRAIN = (64,)
    trainer = UnscoredTrainer(cfg)
    trainer.resume_or_load(resume=False)
    trainer.train()
    return trainer.model


@pytest.mark.parametrize("name", list_configs())
def test_the_stock_trainer_runs_every_shipped_config(name, scenes, tmp_path):
    encoder = ["MODEL.ENCODER.NAME", "resnet18"] if name.endswith("deeplab_conn_plus") else []
    cfg = tiny_config(name, tmp_path, "SOLVER.MAX_ITER", 1, *encoder)
    model = train_with_stock(cfg)
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)
    assert (tmp_path / "model_final.pth").exists()


def test_the_stock_trainer_starts_conn_mask_rcnn_from_imagenet(scenes, tmp_path):
    cfg = model_zoo.get_config("conn_mask_rcnn.yaml")
    cfg.merge_from_list(["DATASETS.TRAIN", ("scenes_train",), "OUTPUT_DIR", str(tmp_path)])
    trainer = UnscoredTrainer(cfg)
    trainer.resume_or_load(resume=False)
    ours, theirs = (
        trainer.model.backbone.bottom_up,
        timm.create_model("resnet50.tv_in1k", pretrained=True),
    )
    assert torch.equal(ours.stem.conv1.norm.running_var.cpu(), theirs.bn1.running_var)
    assert torch.equal(ours.res5[2].conv3.weight.cpu(), theirs.layer4[2].conv3.weight)


def test_the_stock_predictor_and_visualizer_run_the_zoo():
    photo, cfg = data.astronaut(), model_zoo.get_config("zoo/instances", trained=True)
    assert cfg.MODEL.WEIGHTS == "connnet://instances"
    found = DefaultPredictor(cfg)(photo[..., ::-1].copy())["instances"].to("cpu")
    ours = Predictor("instances", eager=True)(photo)
    assert np.mean(found.pred_masks.numpy() == ours.masks) > 0.9999
    assert (Visualizer(photo).draw_instance_predictions(found).get_image() != photo).mean() > 0.2


def test_the_zoo_gives_models_and_says_which_have_weights():
    model = model_zoo.get("zoo/objects-fast.yaml", trained=True, device="cpu").eval()
    with torch.no_grad():
        (output,) = model([{"image": torch.tensor(data.astronaut()).permute(2, 0, 1)}])
    assert output["saliency"][120, 220] > 0.9
    with pytest.raises(UserError, match="no trained weights"):
        model_zoo.get_config("conn_mask_rcnn", trained=True)


@pytest.mark.parametrize("dataset", ["scenes_train", "scenes_train@not1of4"])
@pytest.mark.parametrize("kind", ["instances", "rcnn"])
def test_coco_evaluator_scores_our_weights_on_our_datasets(kind, dataset, trained, tmp_path):
    cfg = recipe_config(kind, tmp_path, "DATASETS.TEST", (dataset,))
    cfg.MODEL.WEIGHTS, cfg.INPUT.MIN_SIZE_TEST = f"connnet://{trained(kind)}", 64
    assert MetadataCatalog.get(dataset).thing_classes == ["salient"]
    assert MetadataCatalog.get(dataset).evaluator_type == "coco"
    evaluator = COCOEvaluator(dataset, output_dir=str(tmp_path), use_fast_impl=False)
    loader = build_detection_test_loader(cfg, dataset)
    assert inference_on_dataset(DefaultPredictor(cfg).model, loader, evaluator)["segm"]["AP50"] > 70


@pytest.mark.parametrize("kind", ["connnet", "instances", "rcnn"])
def test_a_stock_trainers_checkpoint_is_scored_and_predicted_with(kind, trained, tmp_path):
    cfg = recipe_config(
        kind, tmp_path, "SOLVER.MAX_ITER", 1, "SOLVER.BASE_LR", 1e-9, "DATASETS.TEST", ()
    )
    cfg.MODEL.WEIGHTS = f"connnet://{trained(kind)}"
    (tmp_path / "config.yaml").write_text(cfg.dump())  # as `default_setup` does
    train_with_stock(cfg)
    weights, tests = str(tmp_path / "model_final.pth"), "('scenes_train',)"
    assert main(["train", "--eval-only", "MODEL.WEIGHTS", weights, "DATASETS.TEST", tests]) == 0
    assert scores_of(*tmp_path.glob("eval_*"))["max_f"] > 80
    photo = read_image(load_dataset("scenes_train").records[0]["file_name"])
    masks = [Predictor(model, eager=True)(photo).mask for model in (weights, trained(kind))]
    assert masks[0].any() and np.mean(masks[0] == masks[1]) > 0.95


@pytest.mark.parametrize("kind", ["instances", "rcnn"])
def test_what_is_scored_is_what_predict_writes(kind, trained, scenes):
    saved = json.loads((trained(kind).parent / "inference/scenes_train/instances.json").read_text())
    found = Predictor(trained(kind), eager=True)(scenes / "images" / saved[0]["file_name"])
    scores = [result["score"] for result in saved if result["file_name"] == saved[0]["file_name"]]
    assert scores == pytest.approx(found.scores.tolist(), abs=1e-3)


def test_lazy_config_builds_the_head_in_the_stock_ones_place():
    shape = ShapeSpec(channels=4, height=7, width=7)
    lazy = LazyCall(ConnectivityMaskHead)(input_shape=shape, num_classes=80, conv_dims=[4, 4])
    assert instantiate(lazy).layers(torch.rand(2, 4, 7, 7)).shape == (2, 8, 14, 14)
    lazy.links = "N12"
    assert instantiate(lazy).predictor.out_channels == 12


@pytest.mark.parametrize("heads", ["SalientROIHeads", "ConnROIHeads"])
def test_the_users_mask_head_is_kept(heads):
    names = "MODEL.ROI_HEADS.NAME", heads, "MODEL.ROI_MASK_HEAD.NAME", "UpsampleConvMaskHead"
    model = build_model(tiny_config("conn_mask_rcnn", "", *names))
    assert type(model.roi_heads.mask_head) is UpsampleConvMaskHead


@pytest.mark.parametrize("encoder", ["test_vit", "test_convnext", "swin_tiny_patch4_window7_224"])
def test_any_timm_model_is_an_rcnns_backbone(encoder):
    cfg = tiny_config("conn_mask_rcnn_convnext", "", "MODEL.ENCODER.NAME", encoder)
    levels = initialize_model(cfg, strict=False).backbone(torch.rand(1, 3, 64, 96))
    assert [level.shape[-1] for level in levels.values()] == [24, 12, 6, 3, 2]


def test_the_stock_predictor_runs_zoo_weights_on_another_canvas():
    cfg = model_zoo.get_config("zoo/objects-fast", trained=True)
    cfg.MODEL.CONNNET.CANVAS = 280
    found = DefaultPredictor(cfg)(data.astronaut()[:, :, ::-1])["saliency"].cpu().numpy() > 0.5
    assert (found == Predictor("objects-fast", eager=True)(data.astronaut()).mask).mean() > 0.95


def test_a_deeper_resnet_starts_from_weights_of_its_depth():
    cfg = load_config("conn_mask_rcnn", ["MODEL.RESNETS.DEPTH", "101"])
    assert cfg.MODEL.WEIGHTS == "connnet://imagenet/resnet101.tv_in1k"
