#!/usr/bin/env python
"""Train or evaluate a model, with Detectron2's usual flags. The same as `connnet train`."""

import sys

from conn_mask_rcnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
