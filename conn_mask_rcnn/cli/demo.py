"""`connnet demo`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        default=Path("output/demo"),
        metavar="DIR",
        help="an earlier demo there is replaced (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.demo import run_demo

    run_demo(args.output)
    return 0
