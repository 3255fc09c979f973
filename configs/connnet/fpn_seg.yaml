# FPN, SEG: the binary baseline.
_BASE_: fpn_conn.yaml
MODEL:
  CONNECTIVITY: {NEIGHBORHOOD: SEG}
OUTPUT_DIR: output/connnet/fpn_seg
