"""Every key, for each kind of model, is read or refused."""

import json
import pickle
from pathlib import Path

import pytest
from detectron2.config import CfgNode, get_cfg

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.cli import main
from conn_mask_rcnn.config import add_connectivity_config, get_config_file, kind_of
from conn_mask_rcnn.config.origins import record_origins
from conn_mask_rcnn.config.values import flatten, is_under, set_key
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.plugin import load_config
from conn_mask_rcnn.plugin.configuration import restore_config, settle_config
from conn_mask_rcnn.plugin.unused_keys import ALL_RULES, refuse_unused_keys
from conn_mask_rcnn.training import Trainer
from tests.tiny import tiny_config

# Read only where they apply, which these runs do not reach, or true of every run.
ELSEWHERE = """VERSION GLOBAL MODEL.ALLOW_PICKLE MODEL.ENCODER.FILE MODEL.INT8 MODEL.MASK_ON
INPUT.MASK_FORMAT DATALOADER.ASPECT_RATIO_GROUPING DATASETS.MIN_COMPONENT_AREA DATASETS.CLASS_NAMES
DATASETS.CLASS_IDS SOLVER.COMPILE SOLVER.CUDA_GRAPH SOLVER.AMP SOLVER.NUM_DECAYS TEST.AUG.SCALES"""
# An R-CNN's model is Detectron2's own, which reads these for the parts that it is told to build.
OF_STOCK_MODELS = """MODEL.RETINANET MODEL.SEM_SEG_HEAD MODEL.PANOPTIC_FPN MODEL.ROI_KEYPOINT_HEAD
MODEL.ROI_BOX_CASCADE_HEAD MODEL.ANCHOR_GENERATOR.ANGLES
MODEL.ROI_BOX_HEAD.FED_LOSS_FREQ_WEIGHT_POWER MODEL.ROI_MASK_HEAD.CLS_AGNOSTIC_MASK
MODEL.ENCODER.NAME MODEL.RESNETS.STRIDE_IN_1X1"""


def recording(node, reads, prefix=""):
    """A copy of a config that notes each key whose value is asked for by name."""

    class Recording(CfgNode):
        def __getattr__(self, name):
            reads.add(prefix + name)
            return super().__getattr__(name)

        def get(self, name, default=None):
            reads.add(prefix + name)
            return super().get(name, default)

        def dump(self):
            return CfgNode(json.loads(json.dumps(self))).dump()

    copy = Recording()
    for key, value in node.items():
        copy[key] = recording(value, reads, f"{prefix}{key}.") if isinstance(value, dict) else value
    return copy


def other_than(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, list):
        return [7, 7]
    return "other" if isinstance(value, str) else (value or 0) + 7


@pytest.mark.parametrize(
    "name",
    ["connnet_fpn", "zoo/objects", "zoo/instances", "conn_mask_rcnn", "conn_mask_rcnn_convnext"],
)
def test_each_key_is_read_or_refused(name, scenes, tmp_path):
    sets = "DATASETS.VAL ('scenes_val@1of3',) DATASETS.TEST ('scenes_val@1of3',)"
    cfg, reads, ignored = tiny_config(name, tmp_path, *sets.split()), set(), []
    record_origins(recorded := recording(cfg, reads), users_keys=())
    Trainer(recorded).train()
    excused = ELSEWHERE.split()
    if not kind_of(cfg).is_network:
        excused += OF_STOCK_MODELS.split()
    for key, value in flatten(cfg).items():
        if key not in reads and not is_under(key, excused):
            set_key(changed := cfg.clone(), key, other_than(value))
            try:
                refuse_unused_keys(changed, ALL_RULES)
                ignored.append(key)
            except UserError as error:
                assert key in str(error)
    assert not ignored


@pytest.mark.parametrize(
    ("name", "setting", "advice"),
    [
        ("connnet_fpn", "MODEL.RESNETS.DEPTH 101", "MODEL.ENCODER.NAME"),
        ("connnet_fpn", "INPUT.CROP.ENABLED True", "INPUT.AUGMENT.ZOOM"),
        ("conn_mask_rcnn", "MODEL.ENCODER.NAME test_convnext", "build_timm_fpn_backbone"),
        ("mask_rcnn", "MODEL.CONNECTIVITY.NEIGHBORHOOD N4", "ConnectivityMaskHead"),
        ("zoo/instances", "MODEL.ROI_HEADS.SCORE_THRESH_TEST 0.7", "INSTANCES.SCORE_THRESHOLD"),
        # These values are defaults, or stand in other shipped configs.
        ("mask_rcnn", "MODEL.CONNECTIVITY.NEIGHBORHOOD N8", "ConnectivityMaskHead"),
        ("conn_mask_rcnn", "SOLVER.STEPS (1000,1500)", "WarmupMultiStepLR"),
        ("conn_mask_rcnn_convnext", "MODEL.RESNETS.DEPTH 101", "MODEL.ENCODER.NAME"),
        ("zoo/objects", "INPUT.MIN_SIZE_TEST 800 DATASETS.TEST ('scenes_test',)", "CANVAS"),
        (
            "connnet_fpn",
            "MODEL.CONNECTIVITY.NEIGHBORHOOD N8 MODEL.CONNECTIVITY.OFFSETS [[0,2]]",
            "OFFSETS",
        ),
    ],
)
def test_a_refusal_names_the_key_to_use(name, setting, advice, scenes):
    with pytest.raises(UserError, match=f"{setting.split()[0]}.*{advice}"):
        Trainer(tiny_config(name, "", *setting.split()))


def test_the_command_refuses_a_test_size_for_a_zoo_model(scenes, tmp_path, capsys):
    words = ["INPUT.MIN_SIZE_TEST", "800", "OUTPUT_DIR", str(tmp_path)]
    scoring = ["--eval-only", "MODEL.WEIGHTS", "objects-fast", "DATASETS.TEST", "('scenes_test',)"]
    for start in (["--config-file", "finetune/objects"], scoring):
        assert main(["train", *start, *words]) != 0
        assert "INPUT.MIN_SIZE_TEST" in capsys.readouterr().err


def test_a_key_counts_in_the_users_own_file_and_not_in_its_base(tmp_path):
    (tmp_path / "own.yaml").write_text("_BASE_: conn_mask_rcnn\nSOLVER: {STEPS: [1000, 1500]}")
    (tmp_path / "heir.yaml").write_text("_BASE_: own.yaml")
    with pytest.raises(UserError, match=r"SOLVER\.STEPS"):
        refuse_unused_keys(load_config(tmp_path / "own.yaml"), ALL_RULES)
    refuse_unused_keys(load_config(tmp_path / "heir.yaml"), ALL_RULES)
    steps = ["SOLVER.LR_SCHEDULER_NAME", "WarmupMultiStepLR"]
    refuse_unused_keys(load_config(tmp_path / "own.yaml", steps), ALL_RULES)


def test_in_a_runs_own_file_the_keys_that_were_edited_count(scenes, tmp_path):
    Trainer(tiny_config("conn_mask_rcnn", tmp_path / "run")).train()
    written = (tmp_path / "run/config.yaml").read_text()

    def edited(old, new):
        assert old in written
        (tmp_path / "mine.yaml").write_text(written.replace(old, new))
        return load_config(tmp_path / "mine.yaml")

    with pytest.raises(UserError, match=r"\(1\):\s+SOLVER\.GAMMA"):
        refuse_unused_keys(edited("  GAMMA: 0.1", "  GAMMA: 0.5"), ALL_RULES)
    # This takes the effect off MODEL.CONNECTIVITY, which nobody edited.
    refuse_unused_keys(edited("ConnectivityMaskHead", "UpsampleConvMaskHead"), ALL_RULES)
    threshold = load_config("conn_mask_rcnn").MODEL.ROI_HEADS.SCORE_THRESH_TEST
    cfg = edited(f"SCORE_THRESH_TEST: {threshold}", "SCORE_THRESH_TEST: 0.01")
    assert cfg.MODEL.INSTANCES.SCORE_THRESHOLD == 0.01


def test_a_key_that_a_program_sets_counts_too():
    by_hand = get_cfg()
    add_connectivity_config(by_hand)
    by_hand.merge_from_file(str(get_config_file("connnet_fpn")))
    for cfg in (by_hand, pickle.loads(pickle.dumps(load_config("connnet_fpn").clone()))):
        refuse_unused_keys(cfg, ALL_RULES)
        cfg.MODEL.RESNETS.DEPTH = 152
        with pytest.raises(UserError, match=r"MODEL\.RESNETS\.DEPTH"):
            refuse_unused_keys(cfg, ALL_RULES)


def test_switching_off_what_is_off_is_accepted():
    settings = "INPUT.CROP.ENABLED False SOLVER.CLIP_GRADIENTS.ENABLED False SOLVER.COMPILE False"
    refuse_unused_keys(load_config("conn_mask_rcnn", settings.split()), ALL_RULES)


@pytest.mark.parametrize(
    ("overrides", "kept_from"),
    [
        ("", 0.3),
        ("MODEL.ROI_HEADS.SCORE_THRESH_TEST 0.05", 0.05),
        ("MODEL.ROI_HEADS.SCORE_THRESH_TEST 0.05 MODEL.INSTANCES.SCORE_THRESHOLD 0.4", 0.4),
    ],
)
def test_a_users_detector_threshold_is_not_raised(overrides, kept_from):
    cfg = load_config("conn_mask_rcnn", overrides.split())
    assert kept_from == settle_config(cfg).MODEL.INSTANCES.SCORE_THRESHOLD
    cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = 0.01
    assert settle_config(cfg).MODEL.INSTANCES.SCORE_THRESHOLD == 0.01


def test_detections_per_image_and_the_reference_world_size_are_honoured(scenes):
    # This head fills every slot. The dividing one leaves out groups that score little.
    settings = """MODEL.INSTANCES.HEAD grouping
    TEST.DETECTIONS_PER_IMAGE 2 SOLVER.REFERENCE_WORLD_SIZE 2"""
    trainer = Trainer(tiny_config("zoo/instances", "", *settings.split()))
    assert (trainer.cfg.SOLVER.IMS_PER_BATCH, trainer.max_iter) == (2, 4)
    images = trainer.step.augmentation(next(iter(trainer.data_loader))).images
    assert trainer.model.network.eval()(images).scores.shape == (2, 2)


def test_setting_detectron2s_key_turns_the_projects_stand_in_off():
    solver = load_config(
        "connnet_fpn", ["SOLVER.AMP.ENABLED", "False", "SOLVER.CLIP_GRADIENTS.ENABLED", "True"]
    ).SOLVER
    assert (solver.BFLOAT16, solver.MAX_GRAD_NORM) == (False, 0)


def test_other_training_data_drops_the_inherited_sets_that_are_absent(scenes):
    sets = load_config("zoo/instances", ["DATASETS.TRAIN", "('scenes_train',)"]).DATASETS
    assert sets.VAL == sets.TEST == sets.TRAIN_SHARES == ()


def test_a_config_of_release_0_2_keeps_its_meaning_and_may_hold_unused_keys(tmp_path):
    header = read_header(Path(__file__).parents[1] / "fixtures/weights_v1/model.safetensors")
    header.config["MODEL"]["RESNETS"]["DEPTH"] = 101
    (tmp_path / "config.yaml").write_text(CfgNode(header.config).dump())
    for cfg in (restore_config(header), load_config(tmp_path / "config.yaml")):
        assert cfg.SOLVER.MAX_GRAD_NORM == 1 and not cfg.SOLVER.CLIP_GRADIENTS.ENABLED
        assert cfg.DATALOADER.BATCHED
        refuse_unused_keys(cfg, ALL_RULES)
