_BASE_: [../zoo/instances.yaml, ../base/finetune.yaml]
MODEL: {WEIGHTS: "connnet://instances"}
OUTPUT_DIR: output/finetune/instances
