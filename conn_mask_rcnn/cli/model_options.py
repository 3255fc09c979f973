"""The options that the commands which build a model share."""

import argparse
from typing import TYPE_CHECKING

from conn_mask_rcnn.checkpoints.zoo import ZOO_NAMES

if TYPE_CHECKING:
    from conn_mask_rcnn.inference import Predictor


def add_model_options(parser: argparse.ArgumentParser, default: str = "%(default)s") -> None:
    """`default` is what the help says of the model that runs if none is named."""
    parser.add_argument(
        "--model",
        default="objects",
        metavar="NAME|FILE",
        help=f"{', '.join(ZOO_NAMES)}, or a file that training wrote (default: {default})",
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


def add_runtime_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add(
        "--threads", type=int, metavar="N", help="default: OMP_NUM_THREADS, or the cores it may use"
    )
    add(
        "--refine-edges",
        action=argparse.BooleanOptionalAction,
        help="in photos of over 0.5 MP, let masks follow the matte (default: as the model says)",
    )
    add("--tta", action="store_true", help="average over a flip, and scales where the model can")
    add("--eager", action="store_true", help="run plain float32 PyTorch")


def predictor_of(args: argparse.Namespace, device: str | None = None) -> "Predictor":
    """For the model's and the runtime's options. A `device` takes the place of theirs."""
    from conn_mask_rcnn.inference import Predictor

    return Predictor(
        args.model,
        device=device or args.device,
        mask_threshold=args.mask_threshold,
        score_threshold=args.score_threshold,
        tta=args.tta,
        backbone=args.backbone,
        eager=args.eager,
        config_file=args.config_file,
        threads=args.threads,
        refine_edges=args.refine_edges,
    )


def add_import_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that registers your own parts, datasets and keys",
    )
