# The baseline of the ConnNet paper's instance experiment: Mask R-CNN "as is", on ILSO's splits.
# That is all it states. The model is Detectron2's mask_rcnn_R_50_FPN_1x with one class, and the
# schedule is the 1x one cut to a tenth, which is 288 passes over the 500 photos.
_BASE_: [../mask_rcnn.yaml, ../base/uncut_rcnn.yaml]
MODEL:
  ANCHOR_GENERATOR: {SIZES: [[32], [64], [128], [256], [512]]}
  RPN:
    IN_FEATURES: [p2, p3, p4, p5, p6]
    PRE_NMS_TOPK_TRAIN: 2000
    POST_NMS_TOPK_TRAIN: 1000
    PRE_NMS_TOPK_TEST: 1000
  ROI_BOX_HEAD: {POOLER_SAMPLING_RATIO: 0}
  ROI_MASK_HEAD: {POOLER_SAMPLING_RATIO: 0}
DATASETS:
  VAL: [ilso_val]
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR: 0.02
  WARMUP_ITERS: 1000
  STEPS: [6000, 8000]
  MAX_ITER: 9000
TEST:
  EVAL_PERIOD: 500
OUTPUT_DIR: output/paper/mask_rcnn
