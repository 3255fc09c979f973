"""`connnet export`."""

import argparse
from pathlib import Path

from conn_mask_rcnn.cli.model_options import add_model_options
from conn_mask_rcnn.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", "-o", required=True, type=Path, metavar="FILE.onnx")
    add_model_options(parser)
    parser.add_argument(
        "--int8",
        action="store_true",
        help="quantise a transformer encoder: smaller, faster on a CPU",
    )
    parser.add_argument("--matte", action="store_true", help="add the matte, as the output alpha")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the file, even if no export wrote it"
    )


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.inference.model import Model
    from conn_mask_rcnn.onnx.export import export_onnx
    from conn_mask_rcnn.ownership import WrittenFiles

    if args.output.suffix != ".onnx":
        raise UserError(f"{args.output}: the output's name must end in .onnx")
    written = WrittenFiles()
    if not args.overwrite:
        written.check(args.output, can_overwrite=True)
    model = Model.find(args.model, backbone=args.backbone, config_file=args.config_file)
    if not model.kind.is_network:
        raise UserError(
            f"{args.model} is an R-CNN, or of a class that needs --import. "
            "Only ConnNet and ConnInstanceNet export"
        )
    thresholds = model.thresholds(args.mask_threshold, args.score_threshold)
    with written.replacing(args.output, overwrite=args.overwrite) as path:
        export_onnx(model.build_pipeline(), path, thresholds, int8=args.int8, matte=args.matte)
    print(f"Wrote {args.output}")
    return 0
