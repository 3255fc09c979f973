"""Converted datasets in Detectron2's catalog, for its own loaders and tools."""

from functools import partial

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from conn_mask_rcnn.data.coco import Record
from conn_mask_rcnn.data.datasets import list_datasets, load_dataset


def register_datasets() -> None:
    """Register each split under $DETECTRON2_DATASETS that is not yet. None is read until used."""
    for name in set(list_datasets()) - set(DatasetCatalog.list()):
        DatasetCatalog.register(name, partial(_dataset_dicts, name))


def _dataset_dicts(name: str) -> list[Record]:
    dataset = load_dataset(name)
    MetadataCatalog.get(name).thing_classes = dataset.categories
    for record in dataset.records:
        for annotation in record["annotations"]:
            annotation["bbox_mode"] = BoxMode.XYWH_ABS
    return dataset.records
