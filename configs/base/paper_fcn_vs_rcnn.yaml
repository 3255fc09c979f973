# The schedule of the FCN against Mask R-CNN paper. It does not state the batch size or optimizer.
_BASE_: paper.yaml
SOLVER:
  IMS_PER_BATCH: 1
  MAX_ITER: 100000
  STEPS: [50000, 75000]
  WARMUP_ITERS: 0
TEST:
  EVAL_PERIOD: 0
