# A ConnNet+ that learns the generated scenes of `connnet demo` in half a minute on a CPU.
_BASE_: [../connnet_fpn.yaml, ../base/demo.yaml]
MODEL:
  ENCODER: {NAME: resnet10t}
  CONNNET: {DIM: 64}
SOLVER:
  MAX_ITER: 300
OUTPUT_DIR: output/demo/small_connnet
