"""`connnet evaluate`: score the files of any method."""

import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tasks = parser.add_subparsers(dest="task", required=True, metavar="TASK")
    maps = tasks.add_parser("maps", help="F, MAE, S-measure and E-measure of saliency maps")
    maps.add_argument("predictions", type=Path, metavar="PRED_DIR", help="the maps' folder")
    maps.add_argument("truths", type=Path, metavar="GT_DIR", help="the true masks' folder")
    maps.add_argument("--boundary", action="store_true", help="add the boundary F score")
    # S-measure, E-measure and weighted F are always given.
    maps.add_argument("--structure", action="store_true", help=argparse.SUPPRESS)
    instances = tasks.add_parser("instances", help="mAP^r, AP and Boundary AP of instance masks")
    instances.add_argument("predictions", type=Path, metavar="RESULTS.json", help="COCO results")
    instances.add_argument("truths", type=Path, metavar="GT.json", help="a COCO dataset")
    instances.add_argument("--class-agnostic", action="store_true", help="ignore the categories")
    instances.add_argument(
        "--crowds-as-objects", action="store_true", help="take each crowd of GT.json as one object"
    )
    for task in (maps, instances):
        task.add_argument("--json", type=Path, metavar="FILE", help="also write the scores here")


def run(args: argparse.Namespace) -> int:
    from conn_mask_rcnn.metrics.protocols import protocols_for
    from conn_mask_rcnn.ownership import WrittenFiles

    written = WrittenFiles(option="--json")
    if args.json:
        written.check(args.json)
    scores, remarks = _score_maps(args) if args.task == "maps" else _score_instances(args)
    for key, value in scores.items():
        print(f"{key:<16} {value:.4f}")
    print("", *remarks, *protocols_for(scores), sep="\n")
    if args.json:
        written.write({args.json: json.dumps(scores, indent=2, allow_nan=False) + "\n"})
    return 0


def _score_maps(args: argparse.Namespace) -> tuple[dict[str, float], list[str]]:
    from tqdm import tqdm

    from conn_mask_rcnn.metrics.folders import score_folder
    from conn_mask_rcnn.metrics.maps import summarize_maps

    files = score_folder(args.predictions, args.truths, boundary=args.boundary)
    progress = tqdm(files, unit=" images", leave=False, disable=None)
    summary = summarize_maps(file.score for file in progress)
    remark = f"{summary.images:,} images, {summary.empty_truths:,} with empty ground truth."
    return summary.scores, [remark]


def _score_instances(args: argparse.Namespace) -> tuple[dict[str, float], list[str]]:
    from conn_mask_rcnn.metrics.instances import score_instances
    from conn_mask_rcnn.metrics.results import join_results

    joined = join_results(
        args.predictions,
        args.truths,
        class_agnostic=args.class_agnostic,
        crowds_as_objects=args.crowds_as_objects,
    )
    objects = sum(len(record["annotations"]) for record in joined.truths)
    remarks = [
        f"{len(joined.truths):,} images, {objects:,} true instances, "
        f"{len(joined.detections):,} detections"
        + (", all taken as one class." if joined.class_agnostic else ".")
    ]
    if joined.ignored:
        remarks.append(f"Ignored {joined.ignored:,} detections in images without ground truth.")
    return score_instances(joined.detections, joined.truths), remarks
