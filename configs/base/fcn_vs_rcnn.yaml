# The data and the step schedule of the FCN against Mask R-CNN paper. It trains for 100,000
# iterations, and also divides the rate by 10 after a half and after three quarters of them.
DATASETS:
  TRAIN: ("msra10k_all",)
  VAL: ()
  TEST: [dut_omron_all, ecssd_all, hku_is_test, icoseg_all, pascal_s_all, sed1_all, sed2_all, thur15k_all]
SOLVER:
  LR_SCHEDULER_NAME: WarmupMultiStepLR
  MAX_ITER: 2000
  STEPS: (1000, 1500)
  STAGES: (0.0, 0.0)
TEST:
  SELECT_BY: f
  EVAL_PERIOD: 0
