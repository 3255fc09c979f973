"""`connnet convert`: datasets to COCO JSON that training finds by name."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from conn_mask_rcnn.cli import convert_models
from conn_mask_rcnn.datasets.layouts import LAYOUTS
from conn_mask_rcnn.errors import UserError, printable

if TYPE_CHECKING:
    import numpy as np

    from conn_mask_rcnn.datasets.coco import Record
    from conn_mask_rcnn.datasets.convert.sources import Conversion

_SPLITS = ("train", "val", "test")
_SHEET_TILES = 48


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(
        loose_names=False, crowds_as_objects=False, one_class=False, instances=False
    )
    parser.set_defaults(foreground=(), yolo_lines=None)
    sources = parser.add_subparsers(dest="source", required=True, metavar="SOURCE")
    for kind, summary in (
        ("binary", "your own photos, with masks of what is salient"),
        ("instances", "your own photos, with one index, grey level or colour for each object"),
    ):
        folders = sources.add_parser(kind, help=summary, description=summary)
        folders.add_argument("images", type=Path, metavar="IMAGES", help="the photos' folder")
        folders.add_argument("masks", type=Path, metavar="MASKS", help="the masks' folder")
        _add_options(folders)
        _add_foreground(folders)
        if kind == "binary":
            convert_models.add_instance_arguments(folders)
    coco = sources.add_parser("coco", help="your own COCO JSON, with polygons or RLE")
    coco.add_argument("json", type=Path, metavar="JSON", help="the annotation file")
    coco.add_argument("images", type=Path, metavar="IMAGES", help="the photos' folder")
    _add_options(coco)
    summary = "your own boxes in VOC XML, COCO JSON or YOLO text, which SAM 2.1 turns into masks"
    boxes = sources.add_parser("boxes", help=summary, description=summary)
    convert_models.add_box_arguments(boxes)
    _add_options(boxes)
    for source in (coco, boxes):
        source.add_argument(
            "--loose-names",
            action="store_true",
            help="find a photo by its name alone, whatever its folder or extension",
        )
        source.add_argument(
            "--crowds-as-objects", action="store_true", help="take each crowd as one object"
        )
        source.add_argument("--one-class", action="store_true", help="call every object salient")
    summary = "your own photos, labelled by a model"
    predicted = sources.add_parser("predictions", help=summary, description=summary)
    predicted.add_argument(
        "folder", type=Path, metavar="DIR", help="the output of `connnet predict --save instances`"
    )
    predicted.add_argument("images", type=Path, metavar="IMAGES", help="the photos' folder")
    _add_options(predicted)
    for command, layout in LAYOUTS.items():
        release = sources.add_parser(command, help=f"{layout.title}, from {layout.homepage}")
        release.add_argument("folder", type=Path, metavar="SRC", help="the unpacked release")
        _add_options(release, default_name=layout.name)
        _add_foreground(release)
        if layout.kind == "binary":
            convert_models.add_instance_arguments(release)


def _add_foreground(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--foreground",
        nargs="+",
        type=int,
        default=(),
        metavar="VALUE",
        help="the grey levels or palette indices that are objects (default: by each mask's form)",
    )


def _add_options(parser: argparse.ArgumentParser, default_name: str | None = None) -> None:
    default = f" (default: {default_name})" if default_name else ""
    parser.add_argument(
        "--name",
        required=default_name is None,
        help="write $DETECTRON2_DATASETS/NAME/<split>.json, which training finds as NAME_<split>"
        + default,
    )
    parser.add_argument(
        "--split",
        nargs=3,
        type=float,
        metavar=("TRAIN", "VAL", "TEST"),
        help="divide the images by these fractions (default: one split, `all`)",
    )
    for split in _SPLITS:
        parser.add_argument(
            f"--{split}-list", type=Path, metavar="FILE", help=f"names of the {split} images"
        )
    parser.add_argument("--into", choices=_SPLITS, help="put every image into this split")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the dataset's files, even edited ones"
    )
    parser.add_argument(
        "--labels-as-stored",
        action="store_true",
        help="the labelling tool ignored EXIF rotation: turn the labels with their photos",
    )
    parser.add_argument(
        "--contact-sheet",
        type=Path,
        metavar="FILE",
        help=f"draw the labels of up to {_SHEET_TILES} photos into this .png or .jpg",
    )


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.datasets.storage import check_name, save_dataset
    from conn_mask_rcnn.ownership import WrittenFiles

    if args.name is None:  # divided, a public set stands beside its plain form
        args.name = LAYOUTS[args.source].name + ("_instances" if args.instances else "")
    check_name(args.name)
    if args.contact_sheet and args.contact_sheet.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UserError(f"{args.contact_sheet}: a contact sheet is a .png or .jpg file")
    if args.contact_sheet:
        WrittenFiles(option="--contact-sheet").check(args.contact_sheet)
    conversion = _convert(args)
    removed = save_dataset(args.name, conversion.splits, overwrite=args.overwrite)
    _print_summary(args.name, conversion, removed)
    if args.contact_sheet:
        _draw_contact_sheet(conversion, args.contact_sheet)
        print(f"Contact sheet: {printable(args.contact_sheet)}")
    return 0


def _convert(args: argparse.Namespace) -> Conversion:
    from conn_mask_rcnn.datasets.convert import sources

    lists = {split: path for split in _SPLITS if (path := getattr(args, f"{split}_list"))}
    options = sources.Options(
        args.split,
        lists,
        args.into,
        args.labels_as_stored,
        args.loose_names,
        args.crowds_as_objects,
        args.one_class,
        args.foreground,
        args.yolo_lines,
    )
    if args.source == "coco":
        return sources.convert_coco(args.json, args.images, options)
    if args.source == "boxes":
        masker = convert_models.build_masker(args)
        return sources.convert_boxes(args.labels, args.images, options, masker, args.class_names)
    if args.source == "predictions":
        return sources.convert_predictions(args.folder, args.images, options)
    if args.source in LAYOUTS:
        conversion = sources.convert_release(LAYOUTS[args.source], args.folder, options)
    else:
        conversion = sources.convert_folders(args.source, args.images, args.masks, options)
    if args.instances:
        return sources.divide_masks(conversion, convert_models.build_divider(args))
    return conversion


def _print_summary(name: str, conversion: Conversion, removed: list[Path]) -> None:
    from statistics import mean

    from tabulate import tabulate

    from conn_mask_rcnn.datasets.coco import foreground_share
    from conn_mask_rcnn.datasets.storage import split_path

    rows = []
    for key, split in conversion.splits.items():
        counts = [len(record["annotations"]) for record in split.records]
        share = f"{mean(map(foreground_share, split.records)):.1%}" if counts else ""
        sums = len(counts), sum(counts), counts.count(0)
        rows.append((f"{name}_{key}", *sums, share, printable(split_path(name, key))))
    headers = "dataset", "images", "annotations", "no object", "foreground", "file"
    print(tabulate(rows, headers, intfmt=","))
    notes = conversion.notes + [f"removed {path}, which held the same photos" for path in removed]
    if conversion.rotated_photos:
        notes.append(
            f"photos that EXIF turns or mirrors: {len(conversion.rotated_photos):,}. "
            "--contact-sheet shows them first, to check that their labels fit"
        )
    for note in notes:
        print(f"Note: {printable(note)}")


def _draw_contact_sheet(conversion: Conversion, path: Path) -> None:
    from conn_mask_rcnn.datasets.splits import shuffled_positions
    from conn_mask_rcnn.drawing.sheets import contact_sheet
    from conn_mask_rcnn.media.encoding import write_picture
    from conn_mask_rcnn.ownership import WrittenFiles

    photos = [
        (split.image_root / record["file_name"], record)
        for split in conversion.splits.values()
        for record in split.records
    ]
    order = shuffled_positions([record["file_name"] for _, record in photos])
    order.sort(key=lambda position: photos[position][0] not in conversion.rotated_photos)
    sheet = contact_sheet(_draw_tile(*photos[position]) for position in order[:_SHEET_TILES])
    with WrittenFiles(option="--contact-sheet").replacing(path) as scratch:
        write_picture(scratch, sheet)


def _draw_tile(photo: Path, record: Record) -> tuple[np.ndarray, str]:
    import numpy as np

    from conn_mask_rcnn.drawing.overlays import overlay
    from conn_mask_rcnn.media.images import read_image
    from conn_mask_rcnn.media.rle import decode_mask

    image = read_image(photo)
    masks = np.array([decode_mask(label["segmentation"]) for label in record["annotations"]], bool)
    caption = record["file_name"]
    if any(label["iscrowd"] for label in record["annotations"]):
        caption = f"crowd: {caption}"
    return overlay(image, masks.reshape(-1, *image.shape[:2])), caption
