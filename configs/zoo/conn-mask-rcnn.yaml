# Conn Mask R-CNN on the encoder and the decoder of `objects`, which stay as they are.
_BASE_: ../base/common.yaml
MODEL:
  META_ARCHITECTURE: GeneralizedRCNN
  WEIGHTS: connnet://objects
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  BACKBONE: {NAME: build_detail_backbone}
  ENCODER:
    NAME: vit_small_patch14_dinov2.lvd142m
    FEATURES: (2, 5, 8, 11)
    PATCH: 16
    LORA_RANK: 32
  FPN: {OUT_CHANNELS: 96}
  ANCHOR_GENERATOR: {SIZES: [[40, 80, 160, 280]]}
  RPN:
    IN_FEATURES: [p4]
    PRE_NMS_TOPK_TRAIN: 300
    POST_NMS_TOPK_TRAIN: 100
    PRE_NMS_TOPK_TEST: 200
    POST_NMS_TOPK_TEST: 40
  ROI_HEADS: {NAME: SalientROIHeads, IN_FEATURES: [p2], NUM_CLASSES: 1, BATCH_SIZE_PER_IMAGE: 48}
  ROI_BOX_HEAD:
    {NAME: FastRCNNConvFCHead, NUM_FC: 2, FC_DIM: 256, POOLER_RESOLUTION: 7, POOLER_SAMPLING_RATIO: 2, BBOX_REG_LOSS_WEIGHT: 2.0}
  ROI_MASK_HEAD:
    {NAME: ConnectivityMaskHead, NUM_CONV: 5, CONV_DIM: 64, NORM: GN, POOLER_RESOLUTION: 20, POOLER_SAMPLING_RATIO: 2}
  INSTANCES: {SCORE_THRESHOLD: 0.5}
DATASETS:
  TRAIN: ("duts_instances_train@not1of20",)
  MAX_REPEATS: 3
  VAL: ("duts_instances_train@1of20",)
  TEST: ("duts_instances_test",)
INPUT:
  MIN_SIZE_TRAIN: (288,)
  MIN_SIZE_TEST: 304
  MAX_SIZE_TEST: 512
  AUGMENT: {ZOOM: [0.7, 1.1], STRETCH: 1.2, COLOR: 0.3, BLUR: 0.08, CLOSE: 0.04, EMPTY: 0.03, PASTE: 0.15}
SOLVER:
  FROZEN: ("encoder", "decoder")
  OPTIMIZER: Muon
  IMS_PER_BATCH: 4
  MAX_ITER: 850
  WARMUP_ITERS: 25
  BASE_LR: 0.002
  WEIGHT_DECAY: 0.05
TEST:
  DETECTIONS_PER_IMAGE: 10
  SELECT_BY: ap
  REFINE_EDGES: True
OUTPUT_DIR: output/conn-mask-rcnn
