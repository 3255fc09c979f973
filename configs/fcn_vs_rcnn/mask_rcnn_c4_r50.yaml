# Mask R-CNN C4 on ResNet-50. It learns each connected component of a binary mask as an instance,
# and its saliency map is the union of its instances.
_BASE_: [../base/rcnn.yaml, ../base/fcn_vs_rcnn.yaml]
MODEL:
  ANCHOR_GENERATOR: {SIZES: [[48, 96, 192, 320]]}
  RPN: {PRE_NMS_TOPK_TRAIN: 1000, PRE_NMS_TOPK_TEST: 400}
  ROI_HEADS: {NAME: Res5ROIHeads}
  ROI_MASK_HEAD: {NAME: UpsampleConvMaskHead, NUM_CONV: 4}
OUTPUT_DIR: output/fcn_vs_rcnn/mask_rcnn_c4_r50
