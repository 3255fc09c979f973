_BASE_: [../zoo/objects-fast.yaml, ../base/finetune.yaml]
MODEL: {WEIGHTS: "connnet://objects-fast"}
OUTPUT_DIR: output/finetune/objects-fast
