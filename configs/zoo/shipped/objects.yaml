_BASE_: [../objects.yaml, ../../base/continue_objects.yaml]
MODEL: {WEIGHTS: start/objects.safetensors}
INPUT:
  AUGMENT: {BLUR: 0.4, CLOSE: 0.25}
SOLVER: {IMS_PER_BATCH: 6, MAX_ITER: 160, WARMUP_ITERS: 10, BASE_LR: 0.00004}
OUTPUT_DIR: output/shipped/objects
