"""`connnet study`: k-fold validation, then repeated trainings."""

import argparse
from pathlib import Path

from conn_mask_rcnn.cli.model_options import add_import_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("configs", nargs="+", metavar="CONFIG", help="a config file, or a shipped config's name")
    add("--output", type=Path, required=True, metavar="DIR", help="where the runs and report go")
    add("--folds", type=int, default=5, metavar="K", help="0 trains no folds (default: 5)")
    add("--repeats", type=int, default=5, metavar="N", help="0 trains no repeats (default: 5)")
    add_import_option(parser)
    add(
        "--opts",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY VALUE",
        help="settings that override every config's",
    )


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.plugin import load_config
    from conn_mask_rcnn.reporting.comparison import name_paths
    from conn_mask_rcnn.reporting.report import write_report
    from conn_mask_rcnn.study import run_study

    names = name_paths([Path(config.removesuffix(".yaml")) for config in args.configs])
    configs = [load_config(config, args.opts) for config in args.configs]
    report = run_study(
        dict(zip(names, configs, strict=True)), args.output, folds=args.folds, repeats=args.repeats
    )
    page = write_report(report, args.output)
    print(report.to_text(), f"Open {page}", sep="\n")
    return 0
