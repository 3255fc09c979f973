# The encoder and the decoder go on from the first run, and the grouping head starts afresh.
_BASE_: ../instances.yaml
MODEL: {WEIGHTS: start/instances-fast.safetensors, ENCODER: {MERGE: 0.5}}
DATASETS: {TEST: ()}
SOLVER:
  IMS_PER_BATCH: 8
  MAX_ITER: 2200
  WARMUP_ITERS: 50
  ENCODER_LR_FACTOR: 0.25
  STAGES: (0.015, 0.0)
  CHECKPOINT_PERIOD: 200
TEST: {EVAL_PERIOD: 0}
OUTPUT_DIR: output/shipped/instances-first
