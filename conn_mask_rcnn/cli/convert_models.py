"""The options of the conversions in which a model makes labels: `boxes` and `--instances`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from conn_mask_rcnn.datasets.convert.box_masks import BoxMasker
    from conn_mask_rcnn.datasets.convert.instance_masks import MaskDivider
    from conn_mask_rcnn.inference.sam import Sam


def add_box_arguments(parser: argparse.ArgumentParser) -> None:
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
    parser.add_argument(
        "--yolo-lines",
        choices=("boxes", "oriented-boxes", "polygons", "tracked-polygons"),
        help="what YOLO lines of six numbers or more are (default: told from the labels)",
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
    _add_sam_arguments(parser.add_argument_group("the model"))


def add_instance_arguments(parser: argparse.ArgumentParser) -> None:
    models = parser.add_argument_group("instances from binary masks")
    models.add_argument(
        "--instances",
        action="store_true",
        help="divide each mask into model-labelled instances, and keep its outline",
    )
    models.add_argument(
        "--detector",
        default="facebook/detr-resnet-50",
        metavar="NAME|FOLDER",
        help="a DETR on the Hugging Face hub, or a copy of its folder (default: %(default)s)",
    )
    _add_sam_arguments(models)


def _add_sam_arguments(model: argparse._ArgumentGroup) -> None:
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

    filters = Filters(args.min_area, args.min_relative_area, args.min_confidence, args.skip_classes)
    return BoxMasker(*_sam(args), _store(args), filters)


def build_divider(args: argparse.Namespace) -> MaskDivider:
    from conn_mask_rcnn.datasets.convert.instance_masks import MaskDivider
    from conn_mask_rcnn.inference.detr import LONG_SIDE, Detr
    from conn_mask_rcnn.inference.devices import choose_device

    detr = Detr(args.detector, choose_device(args.device))
    return MaskDivider(detr, _describe(args.detector, LONG_SIDE), *_sam(args), _store(args))


def _sam(args: argparse.Namespace) -> tuple[Sam, str]:
    from conn_mask_rcnn.inference.devices import choose_device
    from conn_mask_rcnn.inference.sam import Sam

    sam = Sam(args.sam, args.sam_size, choose_device(args.device))
    return sam, _describe(args.sam, args.sam_size)


def _describe(model: str, size: int) -> str:
    """The dataset carries this, and a folder's path may be private."""
    name = Path(model).resolve().name if Path(model).is_dir() else model
    return f"{name} at {size} pixels"


def _store(args: argparse.Namespace) -> Path:
    from conn_mask_rcnn.datasets.storage import datasets_root

    return datasets_root() / args.name / "sam_masks.sqlite"
