# Mask R-CNN C4 as the FCN against Mask R-CNN paper trains it. It keeps the batched loader, as that
# makes an instance of each connected component of a binary mask.
_BASE_: [../fcn_vs_rcnn/mask_rcnn_c4_r50.yaml, ../base/uncut_rcnn.yaml, ../base/paper_fcn_vs_rcnn.yaml]
MODEL:
  ANCHOR_GENERATOR: {SIZES: [[32, 64, 128, 256, 512]]}
INPUT:
  MIN_SIZE_TRAIN: [800]
DATALOADER:
  BATCHED: True
SOLVER:
  BASE_LR: 0.0001
OUTPUT_DIR: output/paper/mask_rcnn_c4_r50
