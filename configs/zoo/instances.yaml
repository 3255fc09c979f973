# `objects` on a smaller canvas, with a head that divides its mask.
_BASE_: ../base/zoo.yaml
MODEL:
  META_ARCHITECTURE: ConnInstanceNet
  WEIGHTS: connnet://objects
  ENCODER: {MERGE: 0.25}
  CONNNET: {CANVAS: 336}
  INSTANCES: {HEAD: dividing, REGIONS: 64, DIM: 192, DEPTH: 3, SCORE_THRESHOLD: 0.0}
# Both are model-labelled. docs/model_zoo.md has the commands that make them.
DATASETS:
  TRAIN: ("duts_instances_train@not1of20", "voc_train@not1of20")
  TRAIN_SHARES: (0.75, 0.25)
  GROUPING_ONLY: ("voc_train@not1of20",)
  MAX_REPEATS: 4
  VAL: ("duts_instances_train@1of20",)
  TEST: ("duts_instances_test",)
INPUT:
  AUGMENT:
    {ZOOM: [0.7, 1.25], STRETCH: 1.2, BLUR: 0.06, CLOSE: 0.06, EMPTY: 0.03, PASTE: 0.25, COLLAGE: 0.08}
SOLVER:
  OPTIMIZER: Muon
  IMS_PER_BATCH: 8
  MAX_ITER: 750
  WARMUP_ITERS: 20
  BASE_LR: 0.0012
TEST:
  SELECT_BY: ap
OUTPUT_DIR: output/instances
