_BASE_: [../objects-fast.yaml, ../../base/continue_objects.yaml]
MODEL: {WEIGHTS: start/objects-fast.safetensors}
OUTPUT_DIR: output/shipped/objects-fast
