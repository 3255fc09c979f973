"""`connnet report`: compare runs, folders of maps and COCO results."""

import argparse
from pathlib import Path

from conn_mask_rcnn.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", type=Path, metavar="METHOD", help="a run, a folder or COCO results")
    add("--output", "-o", type=Path, required=True, metavar="DIR", help="where to write the report")
    add("--names", nargs="+", metavar="NAME", help="what to call each METHOD (default: its name)")
    add(
        "--truth", type=Path, metavar="DIR|JSON", help="masks, a COCO file, or a folder of datasets"
    )
    add(
        "--dataset", nargs="+", default=[], metavar="NAME", help="converted ones, such as ecssd_all"
    )
    add("--images", type=Path, metavar="DIR", help="the photos of --truth, laid out as it is")
    add("--pool", action="store_true", help="score the subfolders of --truth as one dataset")
    add("--class-agnostic", action="store_true", help="take all instances as one class")
    add("--structure", action="store_true", help=argparse.SUPPRESS)  # those scores are always given
    add("--columns", nargs="+", default=[], metavar="KEY", help="the scores to show, such as mae")
    add("--decimals", type=int, choices=range(1, 9), default=4, metavar="N", help="(default: 4)")
    add(
        "--rename",
        nargs="+",
        type=renaming,
        default=[],
        metavar="OLD=NEW",
        help="datasets and scores",
    )
    add(
        "--figure",
        nargs="+",
        default=[],
        metavar="IMAGE",
        help="the rows of figure.pdf, as ECSSD/0001",
    )
    add("--gallery", type=int, default=5, metavar="N", help="images of each kind (default: 5)")


def renaming(text: str) -> tuple[str, str]:
    old, new = text.split("=", 1)
    return old, new


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.reporting.comparison import Options, compare, name_paths
    from conn_mask_rcnn.reporting.report import write_report
    from conn_mask_rcnn.reporting.tables import Layout
    from conn_mask_rcnn.reporting.truths import find_truths

    names = args.names or [name.removesuffix(".json") for name in name_paths(args.sources)]
    if not len(args.sources) == len(names) == len(set(names)):
        raise UserError(f"--names needs {len(args.sources)} different names, one for each method")
    if args.images and not args.truth:
        raise UserError("--images goes with --truth: a converted dataset knows its own photos")
    truths = find_truths(args.truth, args.images, pool=args.pool) if args.truth else []
    renamed = dict(args.rename)
    options = Options(args.class_agnostic, args.gallery, args.figure, renamed)
    report = compare(dict(zip(names, args.sources, strict=True)), [*truths, *args.dataset], options)
    report.layout = Layout(args.columns, args.decimals, renamed)
    known = {name for row in report.rows for name in (row.dataset, *row.scores)}
    if strays := [old for old, new in renamed.items() if not {old, new} & known]:
        raise UserError(
            f"--rename {strays[0]}: no dataset or score is called so. Methods take --names"
        )
    page = write_report(report, args.output)
    print(report.to_text(), f"Open {page}", sep="\n")
    return 0
