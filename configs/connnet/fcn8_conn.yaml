# FCN-8, CONN: connectivity.
_BASE_: fcn8_conn_plus.yaml
MODEL:
  CONNNET: {NON_LOCAL_STAGE: ""}
OUTPUT_DIR: output/connnet/fcn8_conn
