_BASE_: [../objects.yaml, ../../base/continue_objects.yaml]
MODEL: {WEIGHTS: start/objects.safetensors}
OUTPUT_DIR: output/shipped/objects
