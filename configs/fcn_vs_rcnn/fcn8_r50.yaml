# FCN-8 on ResNet-50, as a binary segmenter.
_BASE_: [../connnet/fcn8_seg.yaml, ../base/fcn_vs_rcnn.yaml]
OUTPUT_DIR: output/fcn_vs_rcnn/fcn8_r50
