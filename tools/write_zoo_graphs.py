#!/usr/bin/env python
"""Generate the zoo's ONNX graphs anew, after a change to a network or to a zoo model's shape."""

from conn_mask_rcnn.checkpoints.zoo import SMALL_MODELS
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.onnx.graph_writing import write_graph

if __name__ == "__main__":
    for name in SMALL_MODELS:
        write_graph(Model.find(name), name)
