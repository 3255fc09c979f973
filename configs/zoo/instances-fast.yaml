# `instances` with a quarter fewer tokens and heads of half the width, which start afresh.
_BASE_: instances.yaml
MODEL:
  WEIGHTS: instances
  ENCODER: {PATCH: 16}
  CONNNET: {DIM: 128}
  INSTANCES: {DIM: 96}
INPUT:
  AUGMENT: {PASTE: 0.6, EMPTY: 0.08}
SOLVER:
  MAX_ITER: 1300
  ENCODER_LR_FACTOR: 0.08
OUTPUT_DIR: output/instances-fast
