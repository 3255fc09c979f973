# FPN, CONN+ with 4 neighbours.
_BASE_: fpn_conn_plus.yaml
MODEL:
  CONNECTIVITY: {NEIGHBORHOOD: N4}
OUTPUT_DIR: output/connnet/fpn_conn_plus_n4
