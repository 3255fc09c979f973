_BASE_: mask_rcnn_c4_r50.yaml
MODEL:
  WEIGHTS: connnet://imagenet/resnet101.tv_in1k
  ENCODER: {NAME: resnet101.tv_in1k}
  RESNETS: {DEPTH: 101}
OUTPUT_DIR: output/fcn_vs_rcnn/mask_rcnn_c4_r101
