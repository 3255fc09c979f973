# DeepLab v2, CONN+: connectivity, with the non-local block.
_BASE_: ../connnet_fpn.yaml
MODEL:
  CONNNET: {DECODER: deeplab}
OUTPUT_DIR: output/connnet/deeplab_conn_plus
