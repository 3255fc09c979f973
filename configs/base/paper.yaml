# Takes back what this project adds to a training and neither paper mentions.
SOLVER:
  ENCODER_LR_FACTOR: 1.0
  MAX_GRAD_NORM: 0.0
  BFLOAT16: False
  CHECKPOINT_PERIOD: 5000
TEST:
  EVAL_PERIOD: 5000
