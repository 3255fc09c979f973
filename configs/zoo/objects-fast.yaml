_BASE_: objects.yaml
MODEL:
  CONNNET: {CANVAS: 224}
OUTPUT_DIR: output/objects-fast
