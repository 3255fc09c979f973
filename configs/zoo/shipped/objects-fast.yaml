_BASE_: [../objects-fast.yaml, ../../base/continue_objects.yaml]
MODEL: {WEIGHTS: start/objects-fast.safetensors}
INPUT:
  AUGMENT: {BLUR: 0.3, CLOSE: 0.3, EMPTY: 0.04}
SOLVER: {IMS_PER_BATCH: 8, MAX_ITER: 250, WARMUP_ITERS: 20, BASE_LR: 0.00005}
OUTPUT_DIR: output/shipped/objects-fast
