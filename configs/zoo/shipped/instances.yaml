# More photos with several objects, and more of DUTS for the subjects that VOC has no class for.
_BASE_: instances-third.yaml
MODEL: {WEIGHTS: output/shipped/instances-third}
DATASETS: {TRAIN_SHARES: [0.6, 0.2, 0.2], MAX_REPEATS: 3}
INPUT:
  AUGMENT: {CLOSE: 0.11, EMPTY: 0.02, PASTE: 0.04}
SOLVER: {IMS_PER_BATCH: 10, MAX_ITER: 1700, STOP_ITER: 0, WARMUP_ITERS: 15, BASE_LR: 0.0006}
SEED: 4
OUTPUT_DIR: output/shipped/instances
