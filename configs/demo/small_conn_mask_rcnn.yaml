# A Conn Mask R-CNN that learns the generated scenes of `connnet demo` in a minute on a CPU:
# a narrow ResNet and small heads, from scratch.
_BASE_: [../conn_mask_rcnn.yaml, ../base/demo.yaml]
MODEL:
  WEIGHTS: ""
  BACKBONE: {FREEZE_AT: 0}
  RESNETS: {NORM: BN, STEM_OUT_CHANNELS: 16, RES2_OUT_CHANNELS: 16, WIDTH_PER_GROUP: 8}
  FPN: {OUT_CHANNELS: 32, NORM: BN}
  ANCHOR_GENERATOR: {SIZES: [[32, 48], [48, 64], [64, 96]], ASPECT_RATIOS: [[1.0]]}
  RPN:
    IN_FEATURES: [p3, p4, p5]
    PRE_NMS_TOPK_TRAIN: 50
    POST_NMS_TOPK_TRAIN: 30
    POST_NMS_TOPK_TEST: 20
  ROI_HEADS: {IN_FEATURES: [p2], BATCH_SIZE_PER_IMAGE: 16, NMS_THRESH_TEST: 0.4}
  ROI_BOX_HEAD: {FC_DIM: 128, POOLER_SAMPLING_RATIO: 1}
  ROI_MASK_HEAD: {NUM_CONV: 2, CONV_DIM: 32, NORM: BN, POOLER_SAMPLING_RATIO: 1}
INPUT:
  MIN_SIZE_TEST: 96
SOLVER:
  MAX_ITER: 700
OUTPUT_DIR: output/demo/small_conn_mask_rcnn
