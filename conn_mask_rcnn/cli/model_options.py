"""The options that `predict` and `export` share."""

import argparse

from conn_mask_rcnn.checkpoints.zoo import ZOO_NAMES


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default="objects",
        metavar="NAME|FILE",
        help=f"{', '.join(ZOO_NAMES)}, or a file that training wrote (default: %(default)s)",
    )
    parser.add_argument(
        "--mask-threshold",
        type=float,
        default=0.5,
        metavar="T",
        help="a pixel is in a mask above this probability (default: %(default)s)",
    )
    parser.add_argument(
        "--score-threshold",
        type=float,
        metavar="T",
        help="leave out instances that score less (default: the model's own)",
    )
    parser.add_argument(
        "--backbone", metavar="FILE", help="a local copy of the backbone, in place of the hub's"
    )
