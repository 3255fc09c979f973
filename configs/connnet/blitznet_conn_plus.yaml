# BlitzNet, CONN+: connectivity, with the non-local block.
_BASE_: ../connnet_fpn.yaml
MODEL:
  CONNNET: {DECODER: blitznet}
OUTPUT_DIR: output/connnet/blitznet_conn_plus
