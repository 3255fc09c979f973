# Conn Mask R-CNN on a timm model. MODEL.ENCODER.NAME takes any other.
_BASE_: conn_mask_rcnn.yaml
MODEL:
  WEIGHTS: ""
  BACKBONE: {NAME: build_timm_fpn_backbone}
  ENCODER: {NAME: convnext_tiny.fb_in22k}
OUTPUT_DIR: output/conn_mask_rcnn_convnext
