"""`connnet predict`."""

import argparse
import sys
from functools import cache
from pathlib import Path

from conn_mask_rcnn.cli.model_options import add_model_options, add_runtime_options, predictor_of
from conn_mask_rcnn.errors import printable
from conn_mask_rcnn.predict.options import add_result_options, choice_of, style_of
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
        "--format",
        choices=[suffix[1:] for suffix in PHOTO_SUFFIXES + VIDEO_SUFFIXES],
        help="of cut-outs, thumbnails and overlays in a folder or a pipe, and of a folder's videos",
    )
    add("--recursive", "-r", action="store_true", help="look in subfolders too")
    add(
        "--overwrite",
        action="store_true",
        help="make results anew: those that are done, edited, or of another photo of the same name",
    )
    add_result_options(parser)
    add_model_options(parser, "objects, or instances where objects are chosen")
    parser.set_defaults(model=None)
    add_runtime_options(parser)


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.predict.process_group import join_group
    from conn_mask_rcnn.predict.request import Request
    from conn_mask_rcnn.predict.writer import PIPE

    choice = choice_of(args)
    if args.model is None:
        args.model = "instances" if choice else "objects"
    request = Request(
        args.inputs,
        args.output,
        args.save,
        style_of(args),
        f".{args.format}" if args.format else "",
        args.recursive,
        args.overwrite,
        other_inputs=[Path(args.background)] if args.background else [],
        choice=choice,
    )
    with join_group() as group:
        predictor = cache(lambda: predictor_of(args, group.device(args.device)))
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
