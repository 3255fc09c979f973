_BASE_: [../zoo/objects.yaml, ../base/finetune.yaml]
MODEL: {WEIGHTS: "connnet://objects"}
OUTPUT_DIR: output/finetune/objects
