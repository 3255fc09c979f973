# FCN-8 without pretraining, CONN+: connectivity, with the non-local block.
_BASE_: fcn8_conn_plus.yaml
MODEL:
  ENCODER: {PRETRAINED: False}
OUTPUT_DIR: output/connnet/fcn8_scratch_conn_plus
