"""Detectron2's own YAML files, which come with its package, keep their meaning here."""

import json
from copy import deepcopy
from itertools import batched
from pathlib import Path

import detectron2
import pytest
import torch
from detectron2.config import get_cfg
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from PIL import Image

from conn_mask_rcnn import Predictor, UserError
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.config.values import differences
from conn_mask_rcnn.datasets.coco import union_mask
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.plugin import add_connectivity_config, load_config
from conn_mask_rcnn.plugin.catalog import with_box_modes
from conn_mask_rcnn.plugin.initialization import initialize_model
from conn_mask_rcnn.plugin.unused_keys import ALL_RULES, refuse_unused_keys, unused_keys
from conn_mask_rcnn.training import Trainer
from tests.tiny import RCNN

pytestmark = pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")

UPSTREAM = Path(detectron2.__file__).parent / "model_zoo" / "configs"
MASK_RCNN = UPSTREAM / "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml"
FASTER_RCNN = UPSTREAM / "COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml"
RETINANET = UPSTREAM / "COCO-Detection/retinanet_R_50_FPN_1x.yaml"
KEYPOINT_RCNN = UPSTREAM / "COCO-Keypoints/keypoint_rcnn_R_50_FPN_1x.yaml"
SHORT = """MODEL.DEVICE cpu MODEL.RESNETS.NORM BN MODEL.RPN.POST_NMS_TOPK_TRAIN 20
MODEL.RPN.POST_NMS_TOPK_TEST 20 INPUT.MIN_SIZE_TRAIN (64,) DATALOADER.NUM_WORKERS 0
DATASETS.TRAIN ('scenes_train',) DATASETS.TEST () SOLVER.IMS_PER_BATCH 2 SOLVER.MAX_ITER 2"""


def short_run(folder, settings="", file=MASK_RCNN):
    """The words that shrink the model of `file`, and then `settings`."""
    unused, pairs = (
        unused_keys(load_config(file)),
        batched(f"{RCNN} {SHORT}".split(), 2, strict=True),
    )
    words = [word for pair in pairs if pair[0] not in unused for word in pair]
    return [*words, *settings.split(), "MODEL.WEIGHTS", "", "OUTPUT_DIR", str(folder)]


def stock_config(file):
    cfg = get_cfg()
    add_connectivity_config(cfg)
    cfg.merge_from_file(str(file))
    return cfg


@pytest.mark.parametrize("folder", ["COCO-*", "Detectron1-*", "Misc"])
def test_each_has_the_values_that_detectron2_reads_and_none_is_refused(folder):
    files = list(UPSTREAM.glob(f"{folder}/*.yaml"))
    assert files
    for file in files:
        cfg = load_config(file)
        assert not differences(stock_config(file), cfg), file
        refuse_unused_keys(cfg, ALL_RULES)


@pytest.mark.parametrize(
    ("file", "overrides"),
    [
        (UPSTREAM / "Misc/scratch_mask_rcnn_R_50_FPN_9x_gn.yaml", []),
        (MASK_RCNN, ["MODEL.WEIGHTS", ""]),
        ("conn_mask_rcnn", ["MODEL.WEIGHTS", ""]),
    ],
)
def test_empty_weights_start_from_scratch(file, overrides):
    cfg = load_config(file, [*RCNN.split(), "MODEL.RESNETS.NORM", "BN", *overrides])
    assert cfg.MODEL.WEIGHTS == ""
    cfg.MODEL.FPN.NORM = cfg.MODEL.ROI_BOX_HEAD.NORM = cfg.MODEL.ROI_MASK_HEAD.NORM = ""
    first, second = (initialize_model(cfg, strict=False).backbone.bottom_up for _ in range(2))
    assert not torch.equal(first.stem.conv1.weight, second.stem.conv1.weight)


def test_weights_of_detectron2s_catalog_are_known_as_pickles():
    cfg = load_config(UPSTREAM / "Misc/mask_rcnn_R_50_FPN_3x_gn.yaml", ["MODEL.DEVICE", "cpu"])
    with pytest.raises(UserError, match=r"catalog://.*ALLOW_PICKLE"):
        initialize_model(cfg, strict=False)


def test_imagenet_weights_that_the_user_names_are_kept():
    url = "connnet://imagenet/resnet50.a1_in1k"
    assert url == load_config("conn_mask_rcnn", ["MODEL.WEIGHTS", url]).MODEL.WEIGHTS


@pytest.mark.parametrize("schedule", ["1x", "3x"])  # the second has SOLVER.STEPS in its own file
def test_a_cosine_takes_the_place_of_the_inherited_steps(schedule, scenes, tmp_path):
    file = str(MASK_RCNN).replace("1x", schedule)
    words = short_run(tmp_path, "SOLVER.LR_SCHEDULER_NAME WarmupCosineLR SOLVER.WARMUP_ITERS 0")
    trainer = Trainer(load_config(file, words))
    trainer.train()
    assert trainer.optimizer.param_groups[0]["lr"] == pytest.approx(0.01)  # half way down
    assert main(["train", "--resume", "OUTPUT_DIR", str(tmp_path), "SOLVER.MAX_ITER", "3"]) == 0


def test_a_program_may_choose_the_cosine_too():
    for cfg in (load_config(MASK_RCNN), stock_config(MASK_RCNN)):
        cfg.SOLVER.LR_SCHEDULER_NAME = "WarmupCosineLR"
        optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
        assert Trainer.build_lr_scheduler(cfg, optimizer).get_last_lr()[0] < 1


def test_a_neighbourhood_is_refused_beside_the_stock_head(scenes, tmp_path):
    words = short_run(tmp_path, "MODEL.CONNECTIVITY.NEIGHBORHOOD N8")
    with pytest.raises(UserError, match=r"NEIGHBORHOOD.*ConnectivityMaskHead"):
        Trainer(load_config(MASK_RCNN, words))
    head = ["MODEL.ROI_MASK_HEAD.NAME", "ConnectivityMaskHead"]
    model = Trainer(load_config(MASK_RCNN, [*words, *head])).model
    assert model.roi_heads.mask_head.predictor.out_channels == 8


@pytest.mark.parametrize(
    ("file", "setting", "advice"),
    [
        (FASTER_RCNN, "MODEL.ROI_MASK_HEAD.NAME ConnectivityMaskHead", "MASK_ON"),
        (RETINANET, "MODEL.ROI_HEADS.NUM_CLASSES 1", "MODEL.RETINANET"),
    ],
)
def test_a_key_of_a_head_that_is_not_built_is_refused(file, setting, advice):
    with pytest.raises(UserError, match=f"{setting.split()[0]}.*{advice}"):
        refuse_unused_keys(load_config(file, setting.split()), ALL_RULES)


@pytest.fixture
def with_keypoints(scenes):
    """Registers `corners`: the scenes, with two corners of each box as its keypoints."""

    def label(box):
        x, y, width, height = box
        points = [x + 1, y + 1, 2, x + width - 1, y + height - 1, 2]
        return {"bbox": box, "bbox_mode": BoxMode.XYWH_ABS, "category_id": 0, "keypoints": points}

    records = [
        record | {"annotations": [label(each["bbox"]) for each in record["annotations"]]}
        for record in load_dataset("scenes_train").records
    ]
    DatasetCatalog.register("corners", lambda: records)
    MetadataCatalog.get("corners").set(
        thing_classes=["thing"], keypoint_names=["first", "last"], keypoint_flip_map=[]
    )
    yield "MODEL.ROI_KEYPOINT_HEAD.NUM_KEYPOINTS 2 MODEL.ROI_KEYPOINT_HEAD.CONV_DIMS (8,8)"
    DatasetCatalog.remove("corners")
    MetadataCatalog.remove("corners")


def test_a_keypoint_config_trains_and_is_scored(with_keypoints, tmp_path):
    settings = """DATASETS.TRAIN ('corners',) DATASETS.TEST ('corners',)
    TEST.KEYPOINT_OKS_SIGMAS [0.1,0.1] MODEL.ROI_HEADS.SCORE_THRESH_TEST 0.0
    MODEL.RESNETS.NORM FrozenBN MODEL.PIXEL_STD [1e4,1e4,1e4] TEST.DETECTIONS_PER_IMAGE 2"""
    words = short_run(tmp_path, f"{with_keypoints} {settings}", KEYPOINT_RCNN)
    trainer = Trainer(load_config(KEYPOINT_RCNN, words))
    assert {"bbox", "keypoints"} <= trainer.train().keys()
    assert trainer.losses["loss_keypoint"] > 0


def test_keypoints_are_refused_with_the_batched_loader(with_keypoints, tmp_path):
    with pytest.raises(UserError, match=r"DATALOADER\.BATCHED.*keypoints"):
        Trainer(load_config(KEYPOINT_RCNN, short_run(tmp_path, "DATALOADER.BATCHED True")))


@pytest.fixture
def other_labels(scenes, tmp_path):
    """Registers the scenes as `boxes`, of two classes and with no masks, and as `panoptic`."""
    records = with_box_modes(load_dataset("scenes_train").records)
    boxes, panoptic = deepcopy(records), deepcopy(records)
    for record in boxes:
        for label in record["annotations"]:
            del label["segmentation"]
    for record in panoptic:
        record["sem_seg_file_name"] = str(tmp_path / f"{record['image_id']}.png")
        Image.fromarray(union_mask(record).astype("uint8")).save(record["sem_seg_file_name"])
    for name, dicts in (("boxes", boxes), ("panoptic", panoptic)):
        DatasetCatalog.register(name, dicts.copy)
        MetadataCatalog.get(name).set(thing_classes=["one", "other"])
    yield
    for name in ("boxes", "panoptic"):
        DatasetCatalog.remove(name)
        MetadataCatalog.remove(name)


@pytest.mark.parametrize("file", [FASTER_RCNN, RETINANET])
def test_a_detector_trains_on_boxes_alone_and_is_scored(file, other_labels, tmp_path):
    settings = "DATASETS.TRAIN ('boxes',) DATASETS.TEST ('boxes',) SOLVER.WARMUP_FACTOR 0.0"
    run = short_run(tmp_path / "run", settings, file)
    assert main(["train", "--config-file", str(file), *run]) == 0
    assert "bbox" in json.loads((tmp_path / "run/results.json").read_text())["boxes"]
    weights = ["MODEL.WEIGHTS", str(tmp_path / "run"), "OUTPUT_DIR", str(tmp_path)]
    assert main(["train", "--eval-only", *weights]) == 0


@pytest.mark.parametrize(
    ("file", "section"), [(FASTER_RCNN, "ROI_HEADS"), (RETINANET, "RETINANET")]
)
def test_a_detector_needs_room_for_the_classes(file, section, other_labels, tmp_path):
    key = f"MODEL.{section}.NUM_CLASSES"
    with pytest.raises(UserError, match=key):
        Trainer(load_config(file, short_run(tmp_path, f"DATASETS.TRAIN ('boxes',) {key} 1", file)))


@pytest.mark.parametrize(
    "name", ["COCO-PanopticSegmentation/panoptic_fpn_R_50_1x", "Misc/semantic_R_50_FPN_1x"]
)
def test_a_semantic_model_trains_on_semantic_labels(name, other_labels, tmp_path):
    def trainer(settings):
        file = UPSTREAM / f"{name}.yaml"
        words = short_run(tmp_path / "run", f"INPUT.MASK_FORMAT bitmask {settings}", file)
        return Trainer(load_config(file, words))

    with pytest.raises(UserError, match=r"scenes_train.*sem_seg_file_name"):
        trainer("")
    with pytest.raises(UserError, match=r"panoptic.*build_evaluator"):
        trainer("DATASETS.TRAIN ('panoptic',) DATASETS.TEST ('panoptic',)")
    (trained := trainer("DATASETS.TRAIN ('panoptic',)")).train()
    assert trained.losses["loss_sem_seg"] > 0
    with pytest.raises(UserError, match="DefaultPredictor"):
        Predictor(tmp_path / "run")


def test_a_lazy_config_is_named_as_one():
    with pytest.raises(UserError, match=r"FPN_1x\.py: .*LazyConfig"):
        load_config(MASK_RCNN.with_suffix(".py"))


def test_an_onnx_file_is_named_as_one(tmp_path, capsys):
    (file := tmp_path / "model.onnx").write_bytes(b"\x08\x0a\x12\x07pytorch")
    with pytest.raises(UserError, match=r"model\.onnx: .*ONNX"):
        Predictor(file)
    assert main(["train", "--eval-only", "MODEL.WEIGHTS", str(file)]) != 0
    assert "ONNX" in capsys.readouterr().err


def test_the_papers_config_for_coco_weights_is_the_model_that_they_are_of():
    upstream = stock_config(UPSTREAM / "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x.yaml")
    changed = differences(upstream, load_config("paper/conn_mask_rcnn_coco"))
    assert {key for key in changed if key.startswith(("MODEL.", "INPUT.FORMAT", "INPUT.MIN"))} == {
        "MODEL.WEIGHTS",
        "MODEL.ROI_HEADS.NUM_CLASSES",
        "MODEL.ROI_MASK_HEAD.NAME",
    }
