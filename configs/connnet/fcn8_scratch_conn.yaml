# FCN-8 without pretraining, CONN: connectivity.
_BASE_: fcn8_scratch_conn_plus.yaml
MODEL:
  CONNNET: {NON_LOCAL_STAGE: ""}
OUTPUT_DIR: output/connnet/fcn8_scratch_conn
