_BASE_: [../zoo/objects-large.yaml, ../base/finetune.yaml]
MODEL: {WEIGHTS: "connnet://objects-large"}
OUTPUT_DIR: output/finetune/objects-large
