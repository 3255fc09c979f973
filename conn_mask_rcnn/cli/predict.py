"""`connnet predict`."""

import argparse
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from conn_mask_rcnn.cli.model_options import add_model_options
from conn_mask_rcnn.errors import printable

if TYPE_CHECKING:
    from conn_mask_rcnn.predict.pictures import Style


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs", nargs="+", metavar="INPUT", help="photos, videos, folders, globs, or - for a pipe"
    )
    add(
        "--output",
        "-o",
        required=True,
        type=Path,
        metavar="DIR|FILE",
        help="a folder, one file such as cut.png or cut.webm, or - for a pipe",
    )
    add(
        "--save",
        nargs="+",
        default=[],
        choices=("map", "mask", "cutout", "instance-cutouts", "overlay", "instances"),
        help="default: to a file, the cutout. To a folder, map and mask, and an instance model's "
        "instances",
    )
    add(
        "--background",
        metavar="COLOR|PICTURE|blur",
        help="what cut-outs are put on, as in white, '#00b140' or beach.jpg (default: nothing)",
    )
    add("--crop", action="store_true", help="crop cut-outs to their subject")
    add("--margin", type=float, metavar="SHARE", help="of --crop (default: 0.05 of the subject)")
    add(
        "--format",
        choices=("png", "webp", "jpg", "mp4", "mov", "webm", "mkv"),
        help="of cut-outs and overlays in a folder or a pipe, and of videos in a folder",
    )
    add("--recursive", "-r", action="store_true", help="look in subfolders too")
    add(
        "--overwrite",
        action="store_true",
        help="make results anew: those that are done, edited, or of another photo of the same name",
    )
    add_model_options(parser)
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


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.inference import Predictor
    from conn_mask_rcnn.predict.process_group import join_team
    from conn_mask_rcnn.predict.request import Request
    from conn_mask_rcnn.predict.single import PIPE

    suffix = f".{args.format}" if args.format else ""
    request = Request(
        args.inputs, args.output, args.save, _style(args), suffix, args.recursive, args.overwrite
    )
    with join_team() as team:

        @cache
        def predictor() -> Predictor:
            return Predictor(
                args.model,
                device=team.device(args.device),
                mask_threshold=args.mask_threshold,
                score_threshold=args.score_threshold,
                tta=args.tta,
                backbone=args.backbone,
                eager=args.eager,
                config_file=args.config_file,
                threads=args.threads,
                refine_edges=args.refine_edges,
            )

        reports = request.run(predictor, team)
    for summary, kinds in reports:
        line = f"{summary}, on {predictor().device}: {', '.join(kinds)} in {args.output}"
        print(printable(line), file=sys.stderr if args.output == PIPE else sys.stdout)
        for note in summary.notes:
            print(f"Note: {printable(note)}", file=sys.stderr)
        for failure in summary.failures:
            print(f"connnet predict: error: {printable(failure)}", file=sys.stderr)
    return int(any(summary.failures for summary, _ in reports))


def _style(args: argparse.Namespace) -> "Style":
    from conn_mask_rcnn.inference.subject import DEFAULT_MARGIN, check_margin, read_background
    from conn_mask_rcnn.predict.pictures import Style

    margin = DEFAULT_MARGIN if args.crop and args.margin is None else args.margin
    check_margin(margin or 0)
    return Style(None if args.background is None else read_background(args.background), margin)
