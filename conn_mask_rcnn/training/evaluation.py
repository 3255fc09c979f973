"""Scoring a model on datasets."""

import json
import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.evaluation import DatasetEvaluator, DatasetEvaluators, inference_on_dataset
from detectron2.structures import Instances
from detectron2.utils import comm
from tabulate import tabulate
from torch import distributed, nn
from torch.nn.utils import parametrize

from conn_mask_rcnn.checkpoints.run_folder import RunFolder
from conn_mask_rcnn.config import kind_of
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.files import write_atomically
from conn_mask_rcnn.metrics.protocols import protocols_for
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.pipeline import Sizing
from conn_mask_rcnn.parallel import map_in_threads
from conn_mask_rcnn.plugin.batches import Inputs, swap_channels
from conn_mask_rcnn.plugin.catalog import get_dataset
from conn_mask_rcnn.plugin.evaluators import InstanceEvaluator, SaliencyEvaluator, Scores
from conn_mask_rcnn.plugin.ranked import RANKED, WANTS_RANKED, rcnn_results
from conn_mask_rcnn.plugin.runtime import PostProcessedRCNN
from conn_mask_rcnn.training.samples import read_record_photo

logger = logging.getLogger(__name__)

# By dataset, in percent.
Results = dict[str, Scores]


class SalientEvaluators(DatasetEvaluators):
    """The saliency scores, and those of instances where the model and the dataset have them."""

    def __init__(self, cfg: CfgNode, dataset_name: str, output_dir: str | Path | None) -> None:
        kind, saliency = kind_of(cfg), SaliencyEvaluator(dataset_name, output_dir)
        evaluators: list[SaliencyEvaluator | InstanceEvaluator] = [saliency]
        if kind.finds_instances and saliency.dataset.kind == "instances":
            instances = InstanceEvaluator(
                dataset_name,
                output_dir,
                class_agnostic=not kind.has_classes,
                class_names=cfg.DATASETS.CLASS_NAMES,
            )
            evaluators.append(instances)
        super().__init__(evaluators)
        self.score_keys = [key for evaluator in evaluators for key in evaluator.score_keys()]


class TestLoader:
    """Batches of one image, decoded ahead in threads. "photo" is "image" before any resizing."""

    __test__ = False

    def __init__(self, cfg: CfgNode, dataset_name: str) -> None:
        self._records = get_dataset(dataset_name).records[comm.get_rank() :: comm.get_world_size()]
        self._image_format = cfg.INPUT.FORMAT
        self._device = cfg.MODEL.DEVICE
        self._sizing = None if kind_of(cfg).is_network else Sizing.from_config(cfg)
        # An R-CNN needs no asking, since `_RankingRCNN` sees its detections.
        self._wants_ranked = kind_of(cfg).is_network

    def __len__(self) -> int:
        return len(self._records)

    def __iter__(self) -> Iterator[Inputs]:
        arrays = map_in_threads(read_record_photo, self._records)
        for record, array in zip(self._records, arrays, strict=True):
            pixels = torch.from_numpy(array).to(self._device).permute(2, 0, 1).float()
            photo = image = swap_channels(pixels, self._image_format)
            if self._sizing:
                image = resize(photo[None], self._sizing(*array.shape[:2]), antialias=True)[0]
            yield [record | {"image": image, "photo": photo, WANTS_RANKED: self._wants_ranked}]


class _RankingRCNN(nn.Module):
    """Gives what `predict` keeps of an R-CNN and, from the same pass, all of its detections."""

    def __init__(self, cfg: CfgNode, rcnn: nn.Module) -> None:
        super().__init__()
        self.post_processed = PostProcessedRCNN(cfg, rcnn)
        self.roi_heads = rcnn.get_submodule("roi_heads")

    def forward(self, inputs: Inputs) -> list[dict[str, Any]]:
        detections: list[Instances] = []

        def keep_detections(module: nn.Module, arguments: Any, output: Any) -> None:
            found, _losses = output
            detections.extend(found)

        with self.roi_heads.register_forward_hook(keep_detections):
            outputs = self.post_processed(inputs)
        for output, found in zip(outputs, detections, strict=True):
            output[RANKED] = rcnn_results(found, *output["instances"].image_size)
        return outputs


def run_evaluator(
    cfg: CfgNode, model: nn.Module, loader: Iterable[Inputs], evaluator: DatasetEvaluator
) -> Scores:
    """All processes must call it, and the main one gets the scores.

    The default evaluators get what `connnet predict` would give. Others get an R-CNN's own output.
    """
    if comm.get_world_size() > 1:
        # Each process has its own BatchNorm statistics, and only the main one's are saved.
        for buffer in model.buffers():
            distributed.broadcast(buffer, src=0)
    if isinstance(evaluator, SalientEvaluators) and not kind_of(cfg).is_network:
        model = _RankingRCNN(cfg, model).train(model.training)
    # Tuning cuDNN anew for each image size would cost far more than it gains.
    with parametrize.cached(), torch.backends.cudnn.flags(enabled=True, benchmark=False):
        return dict(inference_on_dataset(model, loader, evaluator))


def by_key(tasks: Scores) -> dict[str, float]:
    """The finite scores of all tasks. Where two tasks share a key, it is "task/key" in both."""
    tasks = _finite(tasks)
    keys = [key for scores in tasks.values() for key in scores]
    return {
        key if keys.count(key) == 1 else f"{task}/{key}": value
        for task, scores in tasks.items()
        for key, value in scores.items()
    }


def choose_selection_key(cfg: CfgNode, keys: list[str]) -> str:
    """The one of the validation's score keys that chooses the best model."""
    usual = [key for key in ("map_r_50", "max_f", "segm/AP", "AP") if key in keys]
    key = cfg.TEST.SELECT_BY or (usual or keys)[0]
    if key not in keys:
        raise UserError(f"TEST.SELECT_BY is {key!r}: use one of {', '.join(keys)}")
    return str(key)


def report_results(results: Results, folder: RunFolder) -> None:
    """Log the scores as tables, and write them to the folder."""
    if not comm.is_main_process():
        return
    results = {name: _finite(tasks) for name, tasks in results.items()}
    for task in dict.fromkeys(task for tasks in results.values() for task in tasks):
        by_dataset = {name: tasks[task] for name, tasks in results.items() if task in tasks}
        keys = dict.fromkeys(key for scores in by_dataset.values() for key in scores)
        rows = [[key, *(scores.get(key) for scores in by_dataset.values())] for key in keys]
        table = tabulate(rows, ["score", *by_dataset], "github", floatfmt=".2f")
        logger.info("Scores of %s, in percent:\n%s", task, "\n".join([table, *protocols_for(keys)]))
    folder.reserve(folder.results)
    write_atomically(folder.results, json.dumps(results, indent=2))


def _finite(tasks: dict[str, Any]) -> Scores:
    """An evaluator may give NaN, as COCO's does for a size with no objects, or a bare number."""
    nested = {
        name: task if isinstance(task, dict) else {name: task} for name, task in tasks.items()
    }
    return {
        name: {key: float(value) for key, value in task.items() if math.isfinite(value)}
        for name, task in nested.items()
    }
