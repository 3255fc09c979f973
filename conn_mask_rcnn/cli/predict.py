"""`connnet predict`."""

import argparse
import sys
from pathlib import Path

from conn_mask_rcnn.cli.model_options import add_model_options
from conn_mask_rcnn.errors import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="photos, folders or globs")
    parser.add_argument("--output", "-o", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--save",
        nargs="+",
        choices=("map", "mask", "cutout", "overlay", "instances"),
        help="default: map and mask, and instances with an instance model",
    )
    parser.add_argument(
        "--background",
        type=color,
        metavar="COLOR",
        help="put cut-outs on a colour, such as white or '#00b140' (default: transparent)",
    )
    parser.add_argument("--recursive", "-r", action="store_true", help="look in subfolders too")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="make results anew: those that are done, edited, or of another photo of the same name",
    )
    add_model_options(parser)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument(
        "--tta", action="store_true", help="average over a flip, and scales where the model can"
    )
    parser.add_argument("--eager", action="store_true", help="run plain float32 PyTorch")


def color(text: str) -> tuple[int, ...]:
    from PIL import ImageColor

    return ImageColor.getrgb(text)[:3]


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.inference import Predictor
    from conn_mask_rcnn.inference.inputs import find_photos
    from conn_mask_rcnn.inference.jobs import PredictionJob

    photos, notes = find_photos(args.inputs, args.output, recursive=args.recursive)
    predictor = Predictor(
        args.model,
        device=args.device,
        mask_threshold=args.mask_threshold,
        score_threshold=args.score_threshold,
        tta=args.tta,
        backbone=args.backbone,
        eager=args.eager,
        config_file=args.config_file,
    )
    kinds = args.save or ["map", "mask"] + ["instances"] * predictor.model.kind.finds_instances
    if args.background and "cutout" not in kinds:
        kinds.append("cutout")
    job = PredictionJob(predictor, args.output, kinds, args.background, args.overwrite)
    summary = job.run(photos)
    done = f"{len(photos) - len(summary.failures)} of {len(photos)} photos"
    done += f" ({summary.skipped} already done)" if summary.skipped else ""
    print(printable(f"{done}, on {predictor.device}: {', '.join(kinds)} in {args.output}"))
    for note in notes + summary.notes:
        print(f"Note: {printable(note)}", file=sys.stderr)
    for failure in summary.failures:
        print(f"connnet predict: error: {printable(failure)}", file=sys.stderr)
    return 1 if summary.failures else 0
