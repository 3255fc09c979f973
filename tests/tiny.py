"""Overrides that make any shipped config small enough for a test, with nothing to download."""

from conn_mask_rcnn.plugin import load_config

COMMON = """
MODEL.DEVICE cpu MODEL.ENCODER.PRETRAINED False
INPUT.MIN_SIZE_TRAIN (64,) INPUT.MAX_SIZE_TEST 96
DATASETS.TRAIN ('scenes_train',) DATASETS.TRAIN_SHARES () DATASETS.VAL () DATASETS.TEST ()
SOLVER.IMS_PER_BATCH 4 SOLVER.MAX_ITER 2 SOLVER.WARMUP_ITERS 0
"""
RESNET = "MODEL.ENCODER.NAME test_resnet MODEL.CONNNET.DIM 32"
VIT = """
MODEL.ENCODER.NAME test_vit MODEL.ENCODER.FEATURES (0,1,2,3) MODEL.ENCODER.LORA_RANK 4
MODEL.CONNNET.DIM 64 MODEL.CONNNET.CANVAS 64
MODEL.INSTANCES.DIM 48 MODEL.INSTANCES.DEPTH 1 MODEL.INSTANCES.REGIONS 4
"""
RCNN = """
MODEL.RESNETS.DEPTH 50 MODEL.RESNETS.STEM_OUT_CHANNELS 8 MODEL.RESNETS.RES2_OUT_CHANNELS 8
MODEL.RESNETS.WIDTH_PER_GROUP 4 MODEL.FPN.OUT_CHANNELS 16 MODEL.ROI_BOX_HEAD.FC_DIM 32
MODEL.ROI_MASK_HEAD.CONV_DIM 16 MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE 16 INPUT.MIN_SIZE_TEST 64
"""


def tiny_overrides(name):
    """KEY VALUE words for the shipped config `name`. They train on the `scenes` fixture."""
    model = load_config(name).MODEL
    if model.META_ARCHITECTURE == "GeneralizedRCNN":
        specific = RCNN
    else:
        specific = VIT if model.CONNNET.CANVAS else RESNET
    return [*COMMON.split(), *specific.split(), "MODEL.WEIGHTS", ""]


def tiny_config(name, output_dir="", *overrides):
    words = [*tiny_overrides(name), "OUTPUT_DIR", output_dir, *overrides]
    return load_config(name, [str(word) for word in words])
