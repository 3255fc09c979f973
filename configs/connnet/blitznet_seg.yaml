# BlitzNet, SEG: the binary baseline.
_BASE_: blitznet_conn.yaml
MODEL:
  CONNECTIVITY: {NEIGHBORHOOD: SEG}
OUTPUT_DIR: output/connnet/blitznet_seg
