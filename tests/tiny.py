"""Overrides that make any shipped config small enough for a test, with nothing to download."""

import json
from itertools import takewhile

from conn_mask_rcnn.config import kind_of

COMMON = """
MODEL.DEVICE cpu MODEL.ENCODER.PRETRAINED False TEST.AUG.ENABLED False DATALOADER.NUM_WORKERS 0
DATASETS.TRAIN ('scenes_train',) DATASETS.TRAIN_SHARES () DATASETS.VAL () DATASETS.TEST ()
SOLVER.IMS_PER_BATCH 4 SOLVER.MAX_ITER 2 SOLVER.WARMUP_ITERS 0 SOLVER.DISTILL False
SOLVER.FROZEN ()
"""
SIZES = "INPUT.MIN_SIZE_TRAIN (64,) INPUT.MAX_SIZE_TEST 96"
RESNET = "MODEL.ENCODER.NAME test_resnet MODEL.CONNNET.DIM 32"
VIT = """
MODEL.ENCODER.NAME test_vit MODEL.ENCODER.FEATURES (0,1,2,3) MODEL.ENCODER.LORA_RANK 4
MODEL.CONNNET.DIM 64 MODEL.CONNNET.CANVAS 64 MODEL.ENCODER.PATCH 8
"""
INSTANCES = "MODEL.INSTANCES.DIM 48 MODEL.INSTANCES.DEPTH 1 MODEL.INSTANCES.REGIONS 4"
NARROW_RESNET = """
MODEL.RESNETS.DEPTH 50 MODEL.RESNETS.STEM_OUT_CHANNELS 8 MODEL.RESNETS.RES2_OUT_CHANNELS 8
MODEL.RESNETS.WIDTH_PER_GROUP 4
"""
HEADS = """
MODEL.FPN.OUT_CHANNELS 16 MODEL.ROI_BOX_HEAD.FC_DIM 32
MODEL.ROI_MASK_HEAD.CONV_DIM 16 MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE 16 INPUT.MIN_SIZE_TEST 64
"""
RCNN = NARROW_RESNET + HEADS
OVERFIT = """
DATASETS.TEST ('scenes_train',) SOLVER.BASE_LR 0.005 SOLVER.WARMUP_ITERS 5
INPUT.RANDOM_FLIP none INPUT.AUGMENT.ZOOM (1.0,1.0) INPUT.AUGMENT.STRETCH 1.0
INPUT.AUGMENT.ROTATION 0.0 INPUT.AUGMENT.COLOR 0.0 INPUT.AUGMENT.BLUR 0.0
INPUT.AUGMENT.PASTE 0.0 INPUT.AUGMENT.EMPTY 0.0 INPUT.AUGMENT.CLOSE 0.0 INPUT.AUGMENT.COLLAGE 0.0
"""
# The models of the `trained` fixture.
RECIPES = {
    "connnet": ("connnet_fpn", "SOLVER.MAX_ITER 120 SOLVER.BASE_LR 0.02 MODEL.CONNNET.DIM 64"),
    "instances": ("zoo/instances", "SOLVER.MAX_ITER 120 SOLVER.OPTIMIZER AdamW"),
    "rcnn": ("demo/small_conn_mask_rcnn", "SOLVER.MAX_ITER 320 SOLVER.BASE_LR 0.01"),
}


def _load_config(name, overrides=()):
    # Imported late, so that only the tests that call this need Detectron2.
    from conn_mask_rcnn.plugin import load_config

    return load_config(name, overrides)


def tiny_overrides(name):
    """KEY VALUE words for the shipped config `name`. They train on the `scenes` fixture."""
    return [*COMMON.split(), *_tiny_model(_load_config(name)), "MODEL.WEIGHTS", ""]


def shrinking_overrides(cfg, overrides):
    """`overrides` and then words that shrink the model and its schedule, but keep its data."""
    short = "SOLVER.IMS_PER_BATCH 4 SOLVER.MAX_ITER 2"
    if cfg.SOLVER.LR_SCHEDULER_NAME == "WarmupMultiStepLR":
        short += " SOLVER.STEPS (30000,)"
    return [*overrides, *short.split(), "MODEL.ENCODER.PRETRAINED", "False", *_tiny_model(cfg)]


def _tiny_model(cfg):
    kind = kind_of(cfg)
    if kind.has_canvas:
        specific = f"{VIT} {INSTANCES}" if kind.finds_instances else VIT
    elif kind.is_network:
        specific = f"{SIZES} {RESNET}"
    elif "detail" in cfg.MODEL.BACKBONE.NAME:
        specific = f"{SIZES} {HEADS} {VIT.replace('MODEL.CONNNET.CANVAS 64', '')}"
        specific += " MODEL.ROI_MASK_HEAD.CONV_DIM 32"  # for GroupNorm
    elif "timm" in cfg.MODEL.BACKBONE.NAME:
        specific = f"{SIZES} {HEADS} MODEL.ENCODER.NAME test_convnext"
    else:
        specific = f"{SIZES} {RCNN}"
    return specific.split()


def tiny_config(name, output_dir="", *overrides):
    words = [*tiny_overrides(name), "OUTPUT_DIR", output_dir, *overrides]
    return _load_config(name, [str(word) for word in words])


def tiny_command(name, output_dir, *words):
    """The arguments of `connnet train`. `words` are flags, and then KEY VALUE overrides."""
    flags = list(takewhile(lambda word: str(word).startswith("--"), words))
    overrides = [*tiny_overrides(name), "OUTPUT_DIR", output_dir, *words[len(flags) :]]
    return [str(word) for word in ("train", "--config-file", name, *flags, *overrides)]


def recipe_config(kind, output_dir, *more):
    name, overrides = RECIPES[kind]
    return tiny_config(name, output_dir, *OVERFIT.split(), *overrides.split(), *more)


def decoder_config(decoder):
    """A ConnNet with this decoder, on the kind of encoder that it is for."""
    name = "zoo/objects" if decoder == "detail" else "connnet_fpn"
    # The tiny ResNet's stages are too short to hold a non-local block, and DeepLab reads only res5.
    stage = ["MODEL.CONNNET.NON_LOCAL_STAGE", "res5"] if decoder == "deeplab" else []
    return tiny_config(name, "", "MODEL.CONNNET.DECODER", decoder, *stage)


def scores_of(folder, dataset="scenes_train"):
    """All the scores of a run or an evaluation, in percent."""
    tasks = json.loads((folder / "results.json").read_text())[dataset]
    return {key: value for task in tasks.values() for key, value in task.items()}
