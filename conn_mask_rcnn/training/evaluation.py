"""Scoring a model on converted datasets."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.evaluation import DatasetEvaluator, inference_on_dataset
from detectron2.utils import comm
from torch import distributed, nn
from torch.nn.utils import parametrize

from conn_mask_rcnn.config.defaults import has_classes
from conn_mask_rcnn.data.coco import Record
from conn_mask_rcnn.data.datasets import Dataset, load_dataset
from conn_mask_rcnn.data.parallel import map_in_threads
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.pipeline import Sizing
from conn_mask_rcnn.plugin.batches import Inputs, swap_channels
from conn_mask_rcnn.plugin.evaluators import InstanceEvaluator, SaliencyEvaluator, Scores
from conn_mask_rcnn.plugin.meta_archs import ConnNet, NetworkModel
from conn_mask_rcnn.training.samples import read_record_photo


def score_model(
    cfg: CfgNode, model: nn.Module, dataset_names: Sequence[str], output_dir: Path | None = None
) -> Scores:
    """Score the datasets as one. All processes must call it, and the main one gets the scores."""
    saliency = SaliencyEvaluator(dataset_names, output_dir)
    evaluators: list[DatasetEvaluator] = [saliency]
    if _scores_instances(model, saliency.datasets):
        evaluators.append(
            InstanceEvaluator(
                dataset_names,
                output_dir,
                class_agnostic=not has_classes(cfg),
                class_names=cfg.DATASETS.CLASS_NAMES,
            )
        )
    if comm.get_world_size() > 1:
        # Each process has its own BatchNorm statistics, and only the main one's are saved.
        for buffer in model.buffers():
            distributed.broadcast(buffer, src=0)
    records = list(saliency.records.values())[comm.get_rank() :: comm.get_world_size()]
    loader = _TestLoader(cfg, records, resizes=not isinstance(model, NetworkModel))
    # Tuning cuDNN anew for each image size would cost far more than it gains.
    with parametrize.cached(), torch.backends.cudnn.flags(enabled=True, benchmark=False):
        return dict(inference_on_dataset(model, loader, evaluators))


def default_selection_key(cfg: CfgNode, model: nn.Module) -> str:
    return "map_r_50" if _scores_instances(model, map(load_dataset, cfg.DATASETS.VAL)) else "max_f"


def selection_key(cfg: CfgNode, model: nn.Module) -> str:
    """The validation score that chooses the best model, checked before any training."""
    default, keys = default_selection_key(cfg, model), SaliencyEvaluator.score_keys()
    keys += InstanceEvaluator.score_keys() if default == "map_r_50" else []
    if (key := cfg.TEST.SELECT_BY or default) not in keys:
        raise UserError(f"TEST.SELECT_BY is {key!r}: use one of {', '.join(keys)}")
    return str(key)


def _scores_instances(model: nn.Module, datasets: Iterable[Dataset]) -> bool:
    return not isinstance(model, ConnNet) and all(d.kind == "instances" for d in datasets)


class _TestLoader:
    """Batches of one image, decoded ahead in threads."""

    def __init__(self, cfg: CfgNode, records: list[Record], *, resizes: bool) -> None:
        self._records = records
        self._image_format = cfg.INPUT.FORMAT
        self._device = cfg.MODEL.DEVICE
        self._sizing = Sizing.from_config(cfg) if resizes else None

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Inputs]:
        photos = map_in_threads(read_record_photo, self._records)
        for record, photo in zip(self._records, photos, strict=True):
            image = torch.from_numpy(photo).to(self._device).permute(2, 0, 1).float()
            if self._sizing:
                image = resize(image[None], self._sizing(*photo.shape[:2]), antialias=True)[0]
            sample: dict[str, Any] = {"image": swap_channels(image, self._image_format)}
            yield [record | sample]
