# Muon takes over from AdamW.
_BASE_: instances-second.yaml
MODEL: {WEIGHTS: output/shipped/instances-second}
INPUT:
  AUGMENT: {ZOOM: [0.88, 1.3], STRETCH: 1.15, COLOR: 0.25, BLUR: 0.09, CLOSE: 0.09, PASTE: 0.08}
SOLVER:
  OPTIMIZER: Muon
  MAX_ITER: 2500
  STOP_ITER: 600
  WARMUP_ITERS: 60
  BASE_LR: 0.0007
  ENCODER_LR_FACTOR: 0.4
  CHECKPOINT_PERIOD: 200
SEED: 3
OUTPUT_DIR: output/shipped/instances-third
