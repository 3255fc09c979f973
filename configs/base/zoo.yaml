# What the zoo's models share: a frozen DINOv2-S with low-rank updates, on a square canvas.
_BASE_: common.yaml
MODEL:
  ENCODER:
    NAME: vit_small_patch14_dinov2.lvd142m
    FEATURES: (2, 5, 8, 11)
    LORA_RANK: 32
  CONNNET: {DECODER: detail, NON_LOCAL_STAGE: ""}
  CONNECTIVITY: {IOU_WEIGHT: 1.0, EDGE_WEIGHT: 5.0}
  INT8: True
# A twentieth of DUTS-TR is held out, for every choice that is made.
DATASETS:
  TRAIN: ("duts_train@not1of20",)
  VAL: ("duts_train@1of20",)
INPUT:
  MIN_SIZE_TEST: 0
  MAX_SIZE_TEST: 1333
  AUGMENT:
    {ZOOM: [0.9, 1.3], STRETCH: 1.15, ROTATION: 10.0, COLOR: 0.3, BLUR: 0.15, CLOSE: 0.12, EMPTY: 0.04}
SOLVER:
  IMS_PER_BATCH: 32
  BASE_LR: 0.0015
  ENCODER_LR_FACTOR: 0.3
  WEIGHT_DECAY: 0.05
  CHECKPOINT_PERIOD: 2000
TEST:
  EVAL_PERIOD: 2000
  REFINE_EDGES: True
CUDNN_BENCHMARK: True
