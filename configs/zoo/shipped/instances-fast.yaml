# It starts from iteration 1,400 of `instances`.
_BASE_: instances.yaml
MODEL:
  WEIGHTS: output/shipped/instances
  CONNNET: {CANVAS: 256}
SOLVER: {MAX_ITER: 600, BASE_LR: 0.0004}
SEED: 5
OUTPUT_DIR: output/shipped/instances-fast
