"""`connnet report`: compare runs or folders of maps."""

import argparse
from pathlib import Path

from conn_mask_rcnn.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", type=Path, metavar="FOLDER", help="a run, or a folder of maps")
    add("--output", type=Path, required=True, metavar="DIR", help="where to write the report")
    add("--names", nargs="+", metavar="NAME", help="what to call each FOLDER (default: its name)")
    truth = parser.add_mutually_exclusive_group().add_argument
    truth("--truth", type=Path, metavar="DIR", help="the masks to score folders of maps against")
    truth("--dataset", metavar="NAME", help="or a converted dataset, such as ecssd_all")
    add("--images", type=Path, metavar="DIR", help="the photos of --truth, for the gallery")
    add("--structure", action="store_true", help="add S-measure, E-measure and weighted F")
    add("--gallery", type=int, default=5, metavar="N", help="best and worst images (default: 5)")


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.reporting.comparison import compare, name_paths
    from conn_mask_rcnn.reporting.report import write_report
    from conn_mask_rcnn.reporting.truths import folder_truths

    names = args.names or name_paths(args.sources)
    if not len(args.sources) == len(names) == len(set(names)):
        raise UserError(f"--names needs {len(args.sources)} different names, one for each folder")
    if args.images and not args.truth:
        raise UserError("--images goes with --truth: a converted dataset knows its own photos")
    report = compare(
        dict(zip(names, args.sources, strict=True)),
        folder_truths(args.truth, args.images) if args.truth else args.dataset,
        structure=args.structure,
        gallery_size=args.gallery,
    )
    page = write_report(report, args.output)
    print(report.to_text(), f"Open {page}", sep="\n")
    return 0
