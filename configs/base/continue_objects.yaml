# A short, gentle second run, mostly on thumbnails and close crops.
DATASETS: {VAL: (), TEST: ()}
SOLVER: {ENCODER_LR_FACTOR: 2.0, FREEZE_NORM_STATS: True, CHECKPOINT_PERIOD: 100, COMPILE: False}
