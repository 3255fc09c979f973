_BASE_: [../zoo/instances.yaml, ../base/finetune.yaml]
MODEL: {WEIGHTS: instances}
OUTPUT_DIR: output/finetune/instances
