# FCN-8 without pretraining, SEG: the binary baseline.
_BASE_: fcn8_scratch_conn.yaml
MODEL:
  CONNECTIVITY: {NEIGHBORHOOD: SEG}
OUTPUT_DIR: output/connnet/fcn8_scratch_seg
