# What the demo's models share: generated scenes of about 96 pixels, and no pretraining.
MODEL:
  ENCODER: {PRETRAINED: False}
DATASETS:
  TRAIN: ("demo_train",)
  VAL: ()
  TEST: ("demo_test",)
INPUT:
  MIN_SIZE_TRAIN: (96,)
  AUGMENT: {ZOOM: [0.85, 1.1], COLOR: 0.0}
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.004
  WARMUP_ITERS: 20
