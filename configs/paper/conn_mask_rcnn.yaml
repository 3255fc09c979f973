# The same Mask R-CNN, with a connectivity branch in place of its mask branch.
_BASE_: mask_rcnn.yaml
MODEL:
  ROI_MASK_HEAD: {NAME: ConnectivityMaskHead}
OUTPUT_DIR: output/paper/conn_mask_rcnn
