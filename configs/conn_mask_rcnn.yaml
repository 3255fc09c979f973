# Conn Mask R-CNN: Mask R-CNN whose mask branch predicts 8 connectivity channels.
_BASE_: mask_rcnn.yaml
MODEL:
  ROI_HEADS: {NAME: SalientROIHeads}
  ROI_MASK_HEAD: {NAME: ConnectivityMaskHead}
OUTPUT_DIR: output/conn_mask_rcnn
