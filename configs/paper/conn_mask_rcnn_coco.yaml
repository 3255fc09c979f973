# Conn Mask R-CNN from Detectron2's COCO model, of which only the three predictors start afresh.
# That file is a pickle, which can run code, so add MODEL.ALLOW_PICKLE True to the command.
_BASE_: conn_mask_rcnn.yaml
MODEL:
  WEIGHTS: detectron2://COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x/137849600/model_final_f10217.pkl
  # As that model was trained.
  PIXEL_MEAN: [103.53, 116.28, 123.675]
  PIXEL_STD: [1.0, 1.0, 1.0]
  RESNETS: {STRIDE_IN_1X1: True}
INPUT:
  FORMAT: BGR
SOLVER:
  BASE_LR: 0.002
  WARMUP_ITERS: 100
  STEPS: [2000, 2700]
  MAX_ITER: 3000
OUTPUT_DIR: output/paper/conn_mask_rcnn_coco
