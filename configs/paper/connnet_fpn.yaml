# ConnNet+ with an FPN, as its paper states it: 100,000 iterations of Adam at one rate, from 1e-3 to
# 1e-5, in three stages. It is tested at the photo's own size, over five scales and a flip.
# The paper does not state the batch size, the crop size, the stages' lengths or the rate's curve.
_BASE_: [../connnet_fpn.yaml, ../base/paper.yaml]
DATASETS:
  TEST: [msra_b_test, hku_is_test, ecssd_all, pascal_s_all]
INPUT:
  MAX_SIZE_TEST: 100000 # no photo is shrunk
SOLVER:
  IMS_PER_BATCH: 8
  MAX_ITER: 100000
  WARMUP_ITERS: 0
TEST:
  AUG: {ENABLED: True}
OUTPUT_DIR: output/paper/connnet_fpn
