# What the Mask R-CNNs share: ImageNet weights from timm, one class, and few proposals, since a
# photo has only a few salient objects.
_BASE_: common.yaml
MODEL:
  META_ARCHITECTURE: GeneralizedRCNN
  # For Detectron2's own trainer. `load_config` makes it follow MODEL.ENCODER.
  WEIGHTS: connnet://imagenet/resnet50.tv_in1k
  ENCODER: {NAME: resnet50.tv_in1k}
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  RESNETS: {DEPTH: 50, STRIDE_IN_1X1: False}
  RPN:
    PRE_NMS_TOPK_TRAIN: 300
    POST_NMS_TOPK_TRAIN: 200
    PRE_NMS_TOPK_TEST: 100
    POST_NMS_TOPK_TEST: 50
  ROI_HEADS: {NUM_CLASSES: 1, BATCH_SIZE_PER_IMAGE: 64}
INPUT:
  MIN_SIZE_TRAIN: (384,)
  MIN_SIZE_TEST: 320
  MAX_SIZE_TEST: 544
  AUGMENT: {ZOOM: [0.55, 1.1], STRETCH: 1.2, COLOR: 0.3}
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.0004
  ENCODER_LR_FACTOR: 0.15
  WEIGHT_DECAY: 0.05
TEST:
  DETECTIONS_PER_IMAGE: 10
