# The shipped weights were trained with MODEL.CONNNET.CANVAS 448 MODEL.INSTANCES.REGIONS 10, and
# run at the smaller settings here, for speed. docs/model_zoo.md has the commands.
_BASE_: ../base/zoo.yaml
MODEL:
  META_ARCHITECTURE: ConnInstanceNet
  CONNNET: {CANVAS: 336}
DATASETS:
  TRAIN: ("si_train", "duts_train@not1of20")
  TRAIN_SHARES: (0.5, 0.5)
  VAL: ("si_val",)
  TEST: ("si_test",)
INPUT:
  AUGMENT: {ZOOM: [0.75, 1.4], STRETCH: 1.25, ROTATION: 15.0, COLOR: 0.4, PASTE: 0.3}
SOLVER:
  IMS_PER_BATCH: 16
  MAX_ITER: 1200
TEST:
  EVAL_PERIOD: 600
  SELECT_BY: ap
OUTPUT_DIR: output/instances
