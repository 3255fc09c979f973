_BASE_: ../instances-fast.yaml
MODEL: {WEIGHTS: output/shipped/instances-first, ENCODER: {MERGE: 0.5}}
DATASETS: {TEST: ()}
SOLVER: {IMS_PER_BATCH: 8, MAX_ITER: 1300, WARMUP_ITERS: 30, CHECKPOINT_PERIOD: 200}
TEST: {EVAL_PERIOD: 0}
OUTPUT_DIR: output/shipped/instances-fast-first
