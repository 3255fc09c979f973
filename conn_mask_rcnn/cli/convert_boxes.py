"""The options of `connnet convert boxes`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from conn_mask_rcnn.datasets.convert.box_masks import BoxMasker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "labels", type=Path, metavar="LABELS", help="a folder of .xml or .txt files, or a COCO file"
    )
    parser.add_argument("images", type=Path, metavar="IMAGES", help="the photos' folder")
    parser.add_argument(
        "--class-names",
        type=Path,
        metavar="FILE",
        help="YOLO's class names (default: a classes.txt, obj.names or data.yaml nearby)",
    )
    filters = parser.add_argument_group("filters")
    filters.add_argument(
        "--skip-classes", nargs="+", default=(), metavar="NAME", help="leave these classes out"
    )
    for name, default, summary in (
        ("area", 0.0, "leave out objects that cover a smaller share of their photo"),
        ("relative-area", 0.0, "leave out objects below this share of their photo's largest"),
        ("confidence", 0.5, "a mask that SAM is less sure of becomes a crowd"),
    ):
        filters.add_argument(
            f"--min-{name}",
            type=float,
            default=default,
            metavar="X",
            help=f"{summary} (default: %(default)s)",
        )
    model = parser.add_argument_group("the model")
    model.add_argument(
        "--sam",
        default="facebook/sam2.1-hiera-tiny",
        metavar="NAME|FOLDER",
        help="a SAM 2.1 on the Hugging Face hub, or a copy of its folder (default: %(default)s)",
    )
    model.add_argument(
        "--sam-size",
        type=int,
        default=512,
        metavar="PIXELS",
        help="1024 outlines small objects better, and takes several times as long "
        "(default: %(default)s)",
    )
    model.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")


def build_masker(args: argparse.Namespace) -> BoxMasker:
    from conn_mask_rcnn.datasets.convert.box_masks import BoxMasker, Filters
    from conn_mask_rcnn.datasets.storage import datasets_root
    from conn_mask_rcnn.inference.devices import choose_device
    from conn_mask_rcnn.inference.sam import Sam

    filters = Filters(args.min_area, args.min_relative_area, args.min_confidence, args.skip_classes)
    sam = Sam(args.sam, args.sam_size, choose_device(args.device))
    # The dataset carries the name, and a folder's path may be private.
    model = Path(args.sam).resolve().name if Path(args.sam).is_dir() else args.sam
    store = datasets_root() / args.name / "sam_masks.sqlite"
    return BoxMasker(sam, f"{model} at {args.sam_size} pixels", store, filters)
