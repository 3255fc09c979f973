# `instances` on a smaller canvas, which it learns from that model's weights.
_BASE_: instances.yaml
MODEL:
  WEIGHTS: connnet://instances
  ENCODER: {MERGE: 0.0}
  CONNNET: {CANVAS: 224}
SOLVER:
  MAX_ITER: 4000
  BASE_LR: 0.0006
OUTPUT_DIR: output/instances-fast
