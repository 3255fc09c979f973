# The baseline of conn_mask_rcnn.yaml: stock Mask R-CNN on ResNet-50 with an FPN.
_BASE_: base/rcnn.yaml
MODEL:
  BACKBONE: {NAME: build_resnet_fpn_backbone}
  RESNETS: {OUT_FEATURES: [res2, res3, res4, res5]}
  FPN: {IN_FEATURES: [res2, res3, res4, res5]}
  ANCHOR_GENERATOR: {SIZES: [[48], [96], [192], [320]]}
  # Salient objects are too large for the finest level to propose.
  RPN: {IN_FEATURES: [p3, p4, p5, p6]}
  ROI_HEADS: {NAME: StandardROIHeads, IN_FEATURES: [p2, p3, p4, p5]}
  # A fixed number of samples in each bin: the adaptive default is a third of a CPU's step.
  ROI_BOX_HEAD: {NAME: FastRCNNConvFCHead, NUM_FC: 2, POOLER_RESOLUTION: 7, POOLER_SAMPLING_RATIO: 2}
  ROI_MASK_HEAD:
    {NAME: MaskRCNNConvUpsampleHead, NUM_CONV: 4, POOLER_RESOLUTION: 14, POOLER_SAMPLING_RATIO: 1}
DATASETS:
  TRAIN: ("ilso_train",)
  TEST: ("ilso_test",)
SOLVER:
  MAX_ITER: 1500
OUTPUT_DIR: output/mask_rcnn
