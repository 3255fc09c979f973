_BASE_: fcn8_r50.yaml
MODEL:
  ENCODER: {NAME: resnet101.tv_in1k}
OUTPUT_DIR: output/fcn_vs_rcnn/fcn8_r101
