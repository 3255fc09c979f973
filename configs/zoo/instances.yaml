_BASE_: ../base/zoo.yaml
MODEL:
  META_ARCHITECTURE: ConnInstanceNet
  ENCODER: {PATCH: 16, MERGE: 0.25}
  CONNNET: {CANVAS: 352, DIM: 128}
  INSTANCES: {HEAD: grouping, REGIONS: 64, DIM: 192, DEPTH: 3}
# voc is model-labelled. docs/model_zoo.md has the command that makes it.
DATASETS:
  TRAIN: ("voc_train@not1of12", "si_train", "duts_train@not1of20")
  TRAIN_SHARES: (0.625, 0.25, 0.125)
  VAL: ("si_val", "voc_train@1of12")
  TEST: ("si_test",)
INPUT:
  AUGMENT:
    ZOOM: [0.85, 1.35]
    STRETCH: 1.2
    COLOR: 0.3
    BLUR: 0.07
    CLOSE: 0.06
    EMPTY: 0.025
    PASTE: 0.12
    COLLAGE: 0.04
SOLVER:
  IMS_PER_BATCH: 16
  MAX_ITER: 6000
  BASE_LR: 0.001
TEST:
  SELECT_BY: ap
OUTPUT_DIR: output/instances
