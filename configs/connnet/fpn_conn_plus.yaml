# FPN, CONN+: connectivity, with the non-local block.
_BASE_: ../connnet_fpn.yaml
OUTPUT_DIR: output/connnet/fpn_conn_plus
