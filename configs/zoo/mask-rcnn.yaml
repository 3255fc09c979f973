# The twin of conn-mask-rcnn.yaml with Detectron2's own mask head. The zoo has no weights for it.
_BASE_: conn-mask-rcnn.yaml
MODEL:
  ROI_MASK_HEAD: {NAME: MaskRCNNConvUpsampleHead}
OUTPUT_DIR: output/mask-rcnn
