# A short, gentle second run, mostly on thumbnails and close crops.
DATASETS: {VAL: (), TEST: ()}
INPUT:
  AUGMENT: {BLUR: 0.3, CLOSE: 0.3, EMPTY: 0.04}
SOLVER:
  IMS_PER_BATCH: 8
  MAX_ITER: 250
  WARMUP_ITERS: 20
  BASE_LR: 0.00005
  ENCODER_LR_FACTOR: 2.0
  FREEZE_NORM_STATS: True
  CHECKPOINT_PERIOD: 50
  COMPILE: False
