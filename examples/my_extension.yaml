_BASE_: connnet_fpn.yaml
MODEL:
  CONNNET: {DECODER: SumDecoder, DIM: 64}
  CONNECTIVITY: {EXTRA_LOSSES: [[focal, 2.0]], FOCAL_GAMMA: 1.5}
INPUT:
  AUGMENT: {EXTRA: [noise]}
SOLVER:
  HOOKS: [LogWeightNorm]
OUTPUT_DIR: output/my_extension
