# FCN-8, CONN+: connectivity, with the non-local block.
_BASE_: ../connnet_fpn.yaml
MODEL:
  CONNNET: {DECODER: fcn8}
OUTPUT_DIR: output/connnet/fcn8_conn_plus
