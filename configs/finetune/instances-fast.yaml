_BASE_: [../zoo/instances-fast.yaml, ../base/finetune.yaml]
MODEL: {WEIGHTS: "connnet://instances-fast"}
SOLVER: {ENCODER_LR_FACTOR: 0.3}
OUTPUT_DIR: output/finetune/instances-fast
