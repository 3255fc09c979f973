# ConnNet+ (Kampffmeyer et al.): ResNet-50 with a non-local block, an FPN and N8 connectivity.
# MODEL.CONNECTIVITY.NEIGHBORHOOD SEG switches to the binary baseline.
_BASE_: base/common.yaml
MODEL:
  META_ARCHITECTURE: ConnNet
  ENCODER: {NAME: resnet50.tv_in1k}
  CONNNET: {DECODER: fpn, NON_LOCAL_STAGE: res4}
  CONNECTIVITY: {NEIGHBORHOOD: N8}
DATASETS:
  TRAIN: ("msra_b_train", "hku_is_train")
  VAL: ("msra_b_val", "hku_is_val")
  TEST: ("msra_b_test", "hku_is_test")
INPUT:
  MIN_SIZE_TRAIN: (320,)
  MIN_SIZE_TEST: 0 # the image's own size,
  MAX_SIZE_TEST: 416 # up to this cap
  AUGMENT: {ZOOM: [0.7, 1.15]}
# The paper's Adam from 1e-3 to 1e-5 in three stages. It trains for 100,000 iterations of 8.
SOLVER:
  IMS_PER_BATCH: 32
  MAX_ITER: 2500
  BASE_LR: 0.001
  FINAL_LR_FACTOR: 0.01
  ENCODER_LR_FACTOR: 0.1
  WEIGHT_DECAY: 0.0
  STAGES: (0.05, 0.05)
CUDNN_BENCHMARK: True
OUTPUT_DIR: output/connnet_fpn
