"""The options that the commands which build a model share."""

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
    parser.add_argument(
        "--config-file",
        metavar="FILE",
        help="for a .pth file of Detectron2's trainer (default: the config.yaml beside it)",
    )
    add_import_option(parser)


def add_import_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that registers your own parts, datasets and keys",
    )
