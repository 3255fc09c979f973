# BlitzNet, CONN: connectivity.
_BASE_: blitznet_conn_plus.yaml
MODEL:
  CONNNET: {NON_LOCAL_STAGE: ""}
OUTPUT_DIR: output/connnet/blitznet_conn
