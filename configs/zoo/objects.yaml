_BASE_: ../base/zoo.yaml
MODEL:
  META_ARCHITECTURE: ConnNet
  CONNNET: {CANVAS: 448}
DATASETS:
  TEST: ("duts_test",)
SOLVER:
  MAX_ITER: 6000
  COMPILE: True
OUTPUT_DIR: output/objects
