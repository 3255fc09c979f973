_BASE_: instances.yaml
MODEL:
  WEIGHTS: output/shipped/instances-fast-first
  CONNNET: {CANVAS: 256}
SOLVER: {MAX_ITER: 380, BASE_LR: 0.0003}
OUTPUT_DIR: output/shipped/instances-fast
