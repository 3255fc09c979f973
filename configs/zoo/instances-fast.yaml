# The same head on `objects-fast`.
_BASE_: instances.yaml
MODEL:
  WEIGHTS: connnet://objects-fast
  ENCODER: {MERGE: 0.0}
  CONNNET: {CANVAS: 224}
SOLVER:
  MAX_ITER: 600
  BASE_LR: 0.001
OUTPUT_DIR: output/instances-fast
