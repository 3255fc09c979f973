# DINOv2-B at its own size. It needs a GPU, and the zoo has no weights for it.
_BASE_: objects.yaml
MODEL:
  ENCODER: {NAME: vit_base_patch14_dinov2.lvd142m}
  CONNNET: {CANVAS: 518}
SOLVER:
  IMS_PER_BATCH: 16
  MAX_ITER: 12000
  BASE_LR: 0.001
OUTPUT_DIR: output/objects-large
