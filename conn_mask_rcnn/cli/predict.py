"""`connnet predict`."""

import argparse
import sys
from functools import cache
from pathlib import Path

from conn_mask_rcnn.cli.model_options import add_model_options
from conn_mask_rcnn.errors import printable
from conn_mask_rcnn.predict.outputs import OUTPUTS, PHOTO_SUFFIXES, VIDEO_SUFFIXES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    kinds = ", ".join(f"{name} ({output.about})" for name, output in OUTPUTS.items())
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
        choices=OUTPUTS,
        metavar="KIND",
        help=f"{kinds}. By default a file gets the cutout, and a folder gets map, mask and an "
        "instance model's instances",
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
        choices=[suffix[1:] for suffix in PHOTO_SUFFIXES + VIDEO_SUFFIXES],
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
    from conn_mask_rcnn.inference.subject import DEFAULT_MARGIN, check_margin, read_background
    from conn_mask_rcnn.predict.contents import Style
    from conn_mask_rcnn.predict.process_group import join_group
    from conn_mask_rcnn.predict.request import Request
    from conn_mask_rcnn.predict.writer import PIPE

    margin = DEFAULT_MARGIN if args.crop and args.margin is None else args.margin
    check_margin(margin or 0)
    background = None if args.background is None else read_background(args.background)
    request = Request(
        args.inputs,
        args.output,
        args.save,
        Style(background, margin),
        f".{args.format}" if args.format else "",
        args.recursive,
        args.overwrite,
        other_inputs=[Path(args.background)] if args.background else [],
    )
    with join_group() as group:

        @cache
        def predictor() -> Predictor:
            return Predictor(
                args.model,
                device=group.device(args.device),
                mask_threshold=args.mask_threshold,
                score_threshold=args.score_threshold,
                tta=args.tta,
                backbone=args.backbone,
                eager=args.eager,
                config_file=args.config_file,
                threads=args.threads,
                refine_edges=args.refine_edges,
            )

        summaries = request.run(predictor, group)
    for summary in summaries:
        kinds = ", ".join(kind.name for kind in summary.kinds)
        line = f"{summary}, on {predictor().device}: {kinds} in {args.output}"
        print(printable(line), file=sys.stderr if args.output == PIPE else sys.stdout)
        for note in summary.all_notes():
            print(f"Note: {printable(note)}", file=sys.stderr)
        for failure in summary.failures:
            print(f"connnet predict: error: {printable(failure)}", file=sys.stderr)
    return int(any(summary.failures for summary in summaries))
