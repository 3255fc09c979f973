# A short schedule for about a hundred images of your own. Set DATASETS.TRAIN.
DATASETS: {TRAIN: (), TRAIN_SHARES: (), GROUPING_ONLY: (), VAL: (), TEST: ()}
SOLVER:
  FROZEN: () # what is salient in your images may differ
  OPTIMIZER: AdamW
  IMS_PER_BATCH: 4
  MAX_ITER: 200
  WARMUP_ITERS: 10
  BASE_LR: 0.0008
  COMPILE: False
INPUT:
  AUGMENT: {PASTE: 0.0}
