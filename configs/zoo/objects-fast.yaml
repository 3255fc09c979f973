_BASE_: objects.yaml
MODEL:
  CONNNET: {CANVAS: 224}
SOLVER:
  MAX_ITER: 5000
  COMPILE: False
OUTPUT_DIR: output/objects-fast
