# FPN, CONN+ with 12 neighbours.
_BASE_: fpn_conn_plus.yaml
MODEL:
  CONNECTIVITY: {NEIGHBORHOOD: N12}
OUTPUT_DIR: output/connnet/fpn_conn_plus_n12
