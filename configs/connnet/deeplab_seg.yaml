# DeepLab v2, SEG: the binary baseline.
_BASE_: deeplab_conn.yaml
MODEL:
  CONNECTIVITY: {NEIGHBORHOOD: SEG}
OUTPUT_DIR: output/connnet/deeplab_seg
