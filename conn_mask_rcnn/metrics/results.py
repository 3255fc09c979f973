"""Joining a COCO results file, from any method, with its ground truth."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conn_mask_rcnn.datasets.classes import renumbered
from conn_mask_rcnn.datasets.coco import (
    IMAGE_LIST,
    CocoFile,
    Record,
    describing,
    parse_id,
    parse_images,
    read_coco,
    settle_crowds,
    whole_number,
)
from conn_mask_rcnn.datasets.names import NameIndex, path_tails
from conn_mask_rcnn.documents import read_json
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.rle import to_rle
from conn_mask_rcnn.predict.ledger import refuse_mixed_models
from conn_mask_rcnn.problems import refuse_if_any

_NO_SUCH_CLASS = -1


@dataclass(frozen=True)
class JoinedResults:
    """The arguments of `score_instances`, and how they were arrived at.

    `ignored` counts the detections in images that the ground truth does not have.
    """

    detections: list[dict[str, Any]]
    truths: list[Record]
    ignored: int
    class_agnostic: bool


def join_results(
    results: Path, truths: Path, *, class_agnostic: bool = False, crowds_as_objects: bool = False
) -> JoinedResults:
    """Join on `file_name` where a result has one, and otherwise on `image_id`."""
    entries = read_json(results)
    coco = settle_crowds(read_coco(truths), truths, as_objects=crowds_as_objects)
    if not isinstance(entries, list):
        raise UserError(f"{results}: COCO results are a list of detections, and this is not")
    names, categories = [], set()
    for index, entry in enumerate(entries):
        with describing(results, f"result {index}"):
            if "file_name" in entry:
                names.append(str(entry["file_name"]))
            categories.add(whole_number(entry, "category_id"))

    image_list = results.with_name(IMAGE_LIST)
    is_from_predict = image_list.is_file() and len(names) == len(entries)
    if is_from_predict:
        images = _read_image_list(image_list)
        by_name = _match_names(list(images), coco.records, image_list)
        refuse_mixed_models({str(images[name].get("model")) for name in by_name}, results)
        was_run = {record["image_id"] for record in by_name.values()}
        not_run = [r["file_name"] for r in coco.records if r["image_id"] not in was_run]
        refuse_if_any(not_run, f"predictions are missing: {image_list} lacks images of {truths}")
        class_agnostic |= not any(image.get("has_classes", True) for image in images.values())
    else:
        by_name = _match_names(names, coco.records, results)
        if names and not by_name:
            raise UserError(f"{results}: none of its images, such as {names[0]}, is in {truths}")
        class_agnostic |= len(categories) == len(coco.categories) == 1  # whatever their ids

    detections = _read_detections(entries, results, coco, by_name, class_agnostic)
    if {detection["category_id"] for detection in detections} == {_NO_SUCH_CLASS}:
        raise UserError(
            f"{truths} has no class of {results}. To ignore classes, add --class-agnostic"
        )
    records = renumbered(coco.records) if class_agnostic else coco.records
    return JoinedResults(detections, records, len(entries) - len(detections), class_agnostic)


def _read_detections(
    entries: list[Any], path: Path, coco: CocoFile, by_name: dict[str, Record], class_agnostic: bool
) -> list[dict[str, Any]]:
    by_id = {record["image_id"]: record for record in coco.records}
    detections = []
    for index, entry in enumerate(entries):
        with describing(path, f"result {index}"):
            if "file_name" in entry:
                record = by_name.get(entry["file_name"])
            elif (record := by_id.get(parse_id(entry["image_id"]))) is None:
                raise ValueError(f"the ground truth has no image {entry['image_id']!r}")
            if record is None:
                continue
            category = 0 if class_agnostic else _category_of(entry, coco)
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


def _category_of(entry: dict[str, Any], coco: CocoFile) -> int:
    """The position of a result's class in the ground truth: by name if it has one, else by id."""
    ids, names = list(coco.categories), list(coco.categories.values())
    number = whole_number(entry, "category_id")
    if "category_position" in entry:  # from weights that hold no names
        return whole_number(entry, "category_position")
    name = entry.get("category_name")
    own_name = coco.categories.get(number)
    if own_name is not None and name in (None, own_name, f"{own_name} ({number})"):
        return ids.index(number)
    if name is None:
        raise ValueError(
            f"the ground truth has no category {number}. To ignore classes, add --class-agnostic"
        )
    return names.index(name) if name in names else _NO_SUCH_CLASS


def _read_image_list(path: Path) -> dict[str, dict[str, Any]]:
    """The entries by their file names."""
    entries = read_json(path)
    if not isinstance(entries, list):
        raise UserError(f"{path}: not the list of images that `connnet predict` writes")
    names = [record["file_name"] for record in parse_images(entries, path).values()]
    return dict(zip(names, entries, strict=True))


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
