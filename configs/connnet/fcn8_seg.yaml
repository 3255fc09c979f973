# FCN-8, SEG: the binary baseline.
_BASE_: fcn8_conn.yaml
MODEL:
  CONNECTIVITY: {NEIGHBORHOOD: SEG}
OUTPUT_DIR: output/connnet/fcn8_seg
