# FCN-8 as the FCN against Mask R-CNN paper trains it.
_BASE_: [../fcn_vs_rcnn/fcn8_r50.yaml, ../base/paper_fcn_vs_rcnn.yaml]
INPUT:
  MAX_SIZE_TEST: 100000 # no photo is shrunk
SOLVER:
  BASE_LR: 0.000001
  FREEZE_NORM_STATS: True # a batch of one photo has no statistics to learn from
OUTPUT_DIR: output/paper/fcn8_r50
