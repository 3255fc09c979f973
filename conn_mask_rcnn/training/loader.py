"""The default training loader, which leaves the augmentation to the step on the device."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog, build_detection_train_loader
from detectron2.utils import comm

from conn_mask_rcnn.config import kind_of
from conn_mask_rcnn.config.kinds import class_section
from conn_mask_rcnn.datasets.classes import records_with_classes, renumbered
from conn_mask_rcnn.datasets.coco import Record, refuse_only_crowds
from conn_mask_rcnn.datasets.loading import Dataset
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.plugin.catalog import check_registered, get_dataset, with_box_modes
from conn_mask_rcnn.training.augmentation import training_size
from conn_mask_rcnn.training.feed import Order, feed
from conn_mask_rcnn.training.samples import Canvases, Sample
from conn_mask_rcnn.training.solver import last_iteration

# Images are kept this much larger than the training size, for the crops that zoom in.
_DECODE_MARGIN = 1.5


class CanvasLoader:
    """Which images a step gets follows from the seed and the step, so it can start anywhere."""

    def __init__(self, cfg: CfgNode) -> None:
        self._cfg = cfg
        self.start = 0
        datasets = load_datasets(cfg, "TRAIN")
        if strays := sorted(set(cfg.DATASETS.GROUPING_ONLY).difference(cfg.DATASETS.TRAIN)):
            raise UserError(
                f"DATASETS.GROUPING_ONLY names {strays[0]}, and DATASETS.TRAIN does not"
            )
        self.digest = _digest(datasets)
        has_instances = any(dataset.kind == "instances" for dataset in datasets)
        self._samples = [_samples(cfg, dataset, has_instances) for dataset in datasets]
        self._repeats = [_repeats(part, cfg.DATASETS.MAX_REPEATS) for part in self._samples]
        batch_size, world = cfg.SOLVER.IMS_PER_BATCH, comm.get_world_size()
        if batch_size < 1 or batch_size % world:
            raise UserError(
                f"SOLVER.IMS_PER_BATCH is {batch_size}: {world} processes cannot share it"
            )
        self._order()  # so that shares that cannot be met are refused now

    def __iter__(self) -> Iterator[Canvases]:
        """This process's part of the images of each step from `start` on."""
        cfg, rank, world = self._cfg, comm.get_rank(), comm.get_world_size()
        samples = [sample for part in self._samples for sample in part]
        draws = np.array([*map(self._order(), range(self.start, last_iteration(cfg)))], np.int64)
        indices = np.arange(len(samples)).repeat(np.concatenate(self._repeats))[draws]
        longest = max(max(sample.record["height"], sample.record["width"]) for sample in samples)
        return feed(
            samples,
            indices.reshape(-1, cfg.SOLVER.IMS_PER_BATCH)[:, rank::world],
            min(longest, round(_DECODE_MARGIN * training_size(cfg))),
            torch.device(cfg.MODEL.DEVICE),
            cfg.DATALOADER.CACHE_SHARE,
            cfg.DATALOADER.NUM_WORKERS,
        )

    def _order(self) -> Order:
        cfg, sizes = self._cfg, list(map(sum, self._repeats))
        return Order(sizes, cfg.DATASETS.TRAIN_SHARES, cfg.SOLVER.IMS_PER_BATCH, cfg.SEED)


def stock_loader(cfg: CfgNode) -> Iterable[Any]:
    """Detectron2's own loader. It reads keys that the project's does not, such as INPUT.CROP."""
    cfg = cfg.clone()
    if not trains_on_our_records(cfg):
        for name in cfg.DATASETS.TRAIN:
            _check_catalog_labels(cfg, name)
        return build_detection_train_loader(cfg)
    records = [r for d in load_datasets(cfg, "TRAIN") for r in training_records(cfg, d)]
    cfg.INPUT.MASK_FORMAT = "bitmask"  # the records' masks are RLE by now
    return build_detection_train_loader(cfg, dataset=with_box_modes(records))


def trains_on_our_records(cfg: CfgNode) -> bool:
    """They need a mask for each object, and hold no keypoints, proposals or semantic labels."""
    needs_more = kind_of(cfg).is_other_task or cfg.MODEL.KEYPOINT_ON or cfg.MODEL.LOAD_PROPOSALS
    return cfg.DATALOADER.BATCHED or not needs_more


def load_datasets(cfg: CfgNode, role: str) -> list[Dataset]:
    """Those of DATASETS.TRAIN, VAL or TEST."""
    datasets = [get_dataset(name) for name in cfg.DATASETS[role]]
    for dataset in datasets:
        if not dataset.records:
            raise UserError(f"DATASETS.{role}: {dataset.name} has no images")
    return datasets


def training_records(cfg: CfgNode, dataset: Dataset) -> list[Record]:
    """Its records in the model's classes, without the empty ones if the config says so."""
    kind = kind_of(cfg)
    if kind.finds_instances:
        refuse_only_crowds(dataset.records, dataset.name)
    names = cfg.DATASETS.CLASS_NAMES
    if kind.has_classes:
        _check_class_count(cfg, names)
    records = (
        records_with_classes(dataset, names) if kind.has_classes else renumbered(dataset.records)
    )
    if cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS:
        records = [r for r in records if not all(label["iscrowd"] for label in r["annotations"])]
        if not records:
            raise UserError(
                f"DATALOADER.FILTER_EMPTY_ANNOTATIONS leaves no image of {dataset.name}"
            )
    return records


def _check_class_count(cfg: CfgNode, names: Sequence[str]) -> None:
    section = class_section(cfg)
    if len(names) > (count := cfg.MODEL[section].NUM_CLASSES):
        raise UserError(
            f"DATASETS.TRAIN has {len(names)} categories ({', '.join(names):.200}), but "
            f"MODEL.{section}.NUM_CLASSES is {count}"
        )


def _check_catalog_labels(cfg: CfgNode, name: str) -> None:
    """Detectron2 would fail on these in the first step, or train on nothing."""
    check_registered(name)
    _check_class_count(cfg, MetadataCatalog.get(name).get("thing_classes", []))
    if kind_of(cfg).is_semantic and "sem_seg_file_name" not in DatasetCatalog.get(name)[0]:
        raise UserError(
            f"{name} has no sem_seg_file_name, which {cfg.MODEL.META_ARCHITECTURE} learns from. "
            "To segment a converted dataset pixel by pixel, train connnet/fpn_seg"
        )


def _samples(cfg: CfgNode, dataset: Dataset, beside_instances: bool) -> list[Sample]:
    splits = dataset.kind == "binary" and kind_of(cfg).finds_instances
    min_area = cfg.DATASETS.MIN_COMPONENT_AREA if splits else None
    records = training_records(cfg, dataset)
    if not kind_of(cfg).is_network:  # a detector would learn that such a photo shows nothing
        records = [record for record in records if not _has_only_crowds(record)]
    is_grouping_only = dataset.name in cfg.DATASETS.GROUPING_ONLY
    return [Sample(r, min_area, splits and beside_instances, is_grouping_only) for r in records]


def _has_only_crowds(record: Record) -> bool:
    return {label["iscrowd"] for label in record["annotations"]} == {1}


def _repeats(samples: list[Sample], most: int) -> list[int]:
    """How often each is drawn in an epoch: once for each of its instances, from 1 to `most`."""
    if most < 1:
        raise UserError(f"DATASETS.MAX_REPEATS is {most}: it must be at least 1")
    counts = (sum(not label["iscrowd"] for label in s.record["annotations"]) for s in samples)
    return [min(max(count, 1), most) for count in counts]


def _digest(datasets: list[Dataset]) -> str:
    """Of the photos' names and their labels, wherever the folders now lie."""
    records = (record for dataset in datasets for record in dataset.records)
    content = [(Path(record["file_name"]).name, record["annotations"]) for record in records]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
