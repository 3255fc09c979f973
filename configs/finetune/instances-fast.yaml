_BASE_: [../zoo/instances-fast.yaml, ../base/finetune.yaml]
MODEL: {WEIGHTS: instances-fast}
SOLVER: {ENCODER_LR_FACTOR: 0.3}
OUTPUT_DIR: output/finetune/instances-fast
