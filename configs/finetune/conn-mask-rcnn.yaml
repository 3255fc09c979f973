# For several classes, set MODEL.ROI_HEADS.NUM_CLASSES. The layers that name them start afresh.
_BASE_: [../zoo/conn-mask-rcnn.yaml, ../base/finetune.yaml]
MODEL: {WEIGHTS: "connnet://conn-mask-rcnn"}
SOLVER: {ENCODER_LR_FACTOR: 0.3}
OUTPUT_DIR: output/finetune/conn-mask-rcnn
