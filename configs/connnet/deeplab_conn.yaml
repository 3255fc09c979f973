# DeepLab v2, CONN: connectivity.
_BASE_: deeplab_conn_plus.yaml
MODEL:
  CONNNET: {NON_LOCAL_STAGE: ""}
OUTPUT_DIR: output/connnet/deeplab_conn
