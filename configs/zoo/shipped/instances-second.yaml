# Fewer merged tokens and milder augmentation.
_BASE_: ../instances.yaml
MODEL: {WEIGHTS: output/shipped/instances-first}
DATASETS: {VAL: (), TEST: ()}
INPUT:
  AUGMENT: {ZOOM: [0.92, 1.2], STRETCH: 1.1, ROTATION: 5.0, COLOR: 0.2, BLUR: 0.05, CLOSE: 0.05, PASTE: 0.05, COLLAGE: 0.03}
SOLVER:
  IMS_PER_BATCH: 8
  MAX_ITER: 620
  WARMUP_ITERS: 20
  BASE_LR: 0.0004
  ENCODER_LR_FACTOR: 0.3
  CHECKPOINT_PERIOD: 100
SEED: 2
OUTPUT_DIR: output/shipped/instances-second
