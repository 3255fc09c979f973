#!/usr/bin/env python
"""Copy a trained weights file in float16, as the zoo stores them."""

import argparse
from pathlib import Path

from conn_mask_rcnn.checkpoints.weights import shrink_weights

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE", help="changes to its config")
    parser.add_argument(
        "--blend",
        nargs=2,
        metavar=("START", "SHARE"),
        help="keep this share of the way from START, the weights that SOURCE was fine-tuned from",
    )
    args = parser.parse_intermixed_args()
    blend = args.blend and (Path(args.blend[0]), float(args.blend[1]))
    shrink_weights(args.source, args.target, args.opts, blend)
