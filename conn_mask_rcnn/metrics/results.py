"""Joining a COCO results file, from any method, with its ground truth."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conn_mask_rcnn.data.coco import (
    IMAGE_LIST,
    CocoFile,
    Record,
    describing,
    parse_id,
    parse_images,
    read_coco,
    read_json,
    whole_number,
)
from conn_mask_rcnn.data.names import NameIndex, path_tails
from conn_mask_rcnn.data.problems import refuse_if_any
from conn_mask_rcnn.data.rle import to_rle
from conn_mask_rcnn.errors import UserError


@dataclass(frozen=True)
class JoinedResults:
    """The arguments of `score_instances`, and how they were arrived at.

    `ignored` counts the detections in images that the ground truth does not have.
    """

    detections: list[dict[str, Any]]
    truths: list[Record]
    ignored: int
    class_agnostic: bool


def join_results(results: Path, truths: Path, *, class_agnostic: bool = False) -> JoinedResults:
    """Join on `file_name` where a result has one, and otherwise on `image_id`."""
    entries, coco = read_json(results), read_coco(truths)
    if not isinstance(entries, list):
        raise UserError(f"{results}: COCO results are a list of detections, and this is not")
    names, categories = [], set()
    for index, entry in enumerate(entries):
        with describing(results, f"result {index}"):
            names += [str(entry["file_name"])] if "file_name" in entry else []
            categories.add(whole_number(entry, "category_id"))

    image_list = results.with_name(IMAGE_LIST)
    is_from_predict = image_list.is_file() and len(names) == len(entries)
    if is_from_predict:
        by_name = _match_names(_read_image_list(image_list), coco.records, image_list)
        was_run = {record["image_id"] for record in by_name.values()}
        not_run = [r["file_name"] for r in coco.records if r["image_id"] not in was_run]
        refuse_if_any(not_run, f"predictions are missing: {image_list} lacks images of {truths}")
    else:
        by_name = _match_names(names, coco.records, results)
        if names and not by_name:
            raise UserError(f"{results}: none of its images, such as {names[0]}, is in {truths}")
    # `predict` gives no classes, and one class on each side means the same whatever its id.
    class_agnostic |= is_from_predict or len(categories) == len(coco.categories) == 1

    detections = _read_detections(entries, results, coco, by_name, class_agnostic)
    records = [_without_classes(r) for r in coco.records] if class_agnostic else coco.records
    return JoinedResults(detections, records, len(entries) - len(detections), class_agnostic)


def _read_detections(
    entries: list[Any], path: Path, coco: CocoFile, by_name: dict[str, Record], class_agnostic: bool
) -> list[dict[str, Any]]:
    by_id = {record["image_id"]: record for record in coco.records}
    positions = {category_id: position for position, category_id in enumerate(coco.categories)}
    detections = []
    for index, entry in enumerate(entries):
        with describing(path, f"result {index}"):
            if "file_name" in entry:
                record = by_name.get(entry["file_name"])
            elif (record := by_id.get(parse_id(entry["image_id"]))) is None:
                raise ValueError(f"the ground truth has no image {entry['image_id']!r}")
            if record is None:
                continue
            category = 0 if class_agnostic else positions.get(whole_number(entry, "category_id"))
            if category is None:
                raise ValueError(
                    f"the ground truth has no category {entry['category_id']}. "
                    "To ignore classes, add --class-agnostic"
                )
            if not math.isfinite(score := float(entry["score"])):
                raise ValueError(f"its score is {score}")
            rle = to_rle(entry["segmentation"], record["height"], record["width"])
        detections.append(
            {
                "image_id": record["image_id"],
                "category_id": category,
                "segmentation": rle,
                "score": score,
            }
        )
    return detections


def _read_image_list(path: Path) -> list[str]:
    entries = read_json(path)
    if not isinstance(entries, list):
        raise UserError(f"{path}: not the list of images that `connnet predict` writes")
    return [record["file_name"] for record in parse_images(entries, path).values()]


def _match_names(names: list[str], records: list[Record], source: Path) -> dict[str, Record]:
    """Find each ground-truth image among `names`. Either side may have more leading folders."""
    unique = sorted(set(names))
    # A name that the ground truth has letter for letter cannot also stand for another image.
    exact = {record["file_name"] for record in records}.intersection(unique)
    whole = NameIndex((name, name) for name in unique if name not in exact)
    tails = NameIndex((t, name) for name in unique if name not in exact for t in path_tails(name))

    def find(name: str) -> list[str]:
        return [name] if name in exact else whole.find_path(name) or tails.find(name)

    matches = [(record, find(record["file_name"])) for record in records]
    uses = Counter(name for _, found in matches for name in found)
    ambiguous = [
        f"{record['file_name']} fits {' and '.join(found)}"
        for record, found in matches
        if len(found) > 1 or any(uses[name] > 1 for name in found)
    ]
    refuse_if_any(ambiguous, f"{source}: its names do not tell the ground truth's images apart")
    return {found[0]: record for record, found in matches if found}


def _without_classes(record: Record) -> Record:
    return record | {"annotations": [label | {"category_id": 0} for label in record["annotations"]]}
