# FPN, CONN: connectivity.
_BASE_: fpn_conn_plus.yaml
MODEL:
  CONNNET: {NON_LOCAL_STAGE: ""}
OUTPUT_DIR: output/connnet/fpn_conn
