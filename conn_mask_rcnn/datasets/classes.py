"""The classes of several datasets and of a model, which meet by name and never by position."""

from collections.abc import Sequence

from conn_mask_rcnn.datasets.coco import Record
from conn_mask_rcnn.datasets.loading import Dataset
from conn_mask_rcnn.errors import UserError


def merge_classes(datasets: Sequence[Dataset]) -> dict[str, int]:
    """Each name, in the order of its first appearance, with its first id that is still free."""
    ids: dict[str, int] = {}
    for dataset in datasets:
        for name, number in zip(_distinct_names(dataset), dataset.category_ids, strict=True):
            ids.setdefault(name, number if number not in ids.values() else max(ids.values()) + 1)
    return ids


def records_with_classes(dataset: Dataset, names: Sequence[str]) -> list[Record]:
    """Its records, with each `category_id` a position in `names`."""
    own = _distinct_names(dataset)
    if unknown := [name for name in own if name not in names]:
        raise UserError(
            f"{dataset.name} has the class {unknown[0]!r}, and the model has {', '.join(names)}"
        )
    return renumbered(dataset.records, [names.index(name) for name in own])


def renumbered(records: list[Record], positions: Sequence[int] | None = None) -> list[Record]:
    """Copies in which class c is `positions[c]`. Without `positions`, all are one class."""

    def move(label: dict) -> dict:
        return label | {"category_id": positions[label["category_id"]] if positions else 0}

    return [record | {"annotations": list(map(move, record["annotations"]))} for record in records]


def _distinct_names(dataset: Dataset) -> list[str]:
    """Two classes of one dataset stay two, even under one name."""
    names = dataset.categories
    pairs = zip(names, dataset.category_ids, strict=True)
    return [name if names.count(name) == 1 else f"{name} ({number})" for name, number in pairs]
