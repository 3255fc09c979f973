_BASE_: [../objects.yaml, ../../base/continue_objects.yaml]
MODEL: {WEIGHTS: start/objects.safetensors}
INPUT:
  AUGMENT: {BLUR: 0.35, CLOSE: 0.35, EMPTY: 0.03}
SOLVER:
  OPTIMIZER: Muon
  DISTILL: True
  IMS_PER_BATCH: 4
  MAX_ITER: 400
  WARMUP_ITERS: 15
  BASE_LR: 0.0001
OUTPUT_DIR: output/shipped/objects
