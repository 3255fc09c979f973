# The same protocol with BlitzNet's decoder, which has the paper's best figures.
_BASE_: connnet_fpn.yaml
MODEL:
  CONNNET: {DECODER: blitznet}
OUTPUT_DIR: output/paper/connnet_blitznet
