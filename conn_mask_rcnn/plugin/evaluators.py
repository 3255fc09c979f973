"""Detectron2 evaluators. They gather across processes, and report percentages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from conn_mask_rcnn.datasets.classes import merge_classes, records_with_classes, renumbered
from conn_mask_rcnn.datasets.coco import Record, union_mask
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.outputs import png_names, relative_names, write_instances
from conn_mask_rcnn.media.encoding import write_picture
from conn_mask_rcnn.metrics.instances import RANKED_PREFIX, score_instances
from conn_mask_rcnn.metrics.maps import score_map, summarize_maps
from conn_mask_rcnn.plugin.batches import Inputs
from conn_mask_rcnn.plugin.catalog import get_dataset, pooled_name
from conn_mask_rcnn.plugin.ranked import RANKED, CocoResults, coco_results

Scores = dict[str, dict[str, float]]

# The saliency map of a model that has only instances is the union of those that score this much.
UNION_SCORE = 0.5


def saliency_of(output: dict[str, Any]) -> torch.Tensor:
    """The (H, W) saliency map, in [0, 1], of any model's output for one image."""
    if "saliency" in output:
        return output["saliency"]
    detections = output["instances"]
    return detections.pred_masks[detections.scores >= UNION_SCORE].any(0).float()


class _Evaluator(DatasetEvaluator):
    def __init__(
        self, dataset_names: str | Sequence[str], output_dir: str | Path | None = None
    ) -> None:
        names = [dataset_names] if isinstance(dataset_names, str) else dataset_names
        self.dataset = get_dataset(pooled_name(names))
        self.records = {record["file_name"]: record for record in self.dataset.records}
        self.output_dir = Path(output_dir) if output_dir else None
        self._by_image: dict[str, Any] = {}

    def reset(self) -> None:
        self._by_image = {}

    def process(self, inputs: Inputs, outputs: list[dict[str, Any]]) -> None:
        for sample, output in zip(inputs, outputs, strict=True):
            record = self.records[str(sample["file_name"])]
            self._by_image[record["file_name"]] = self._measure(record, output)

    def evaluate(self) -> Scores:
        """The scores on the main process, and nothing on the others."""
        parts = comm.gather(self._by_image)
        if not comm.is_main_process():
            return {}
        by_image = {name: value for part in parts for name, value in part.items()}
        if missing := [name for name in self.records if name not in by_image]:
            raise ValueError(f"{len(missing)} images were not evaluated, such as {missing[0]}")
        task, scores = self._summarize([by_image[name] for name in self.records])
        return {task: {key: 100 * value for key, value in scores.items()}}

    def _measure(self, record: Record, output: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _summarize(self, measurements: list[Any]) -> tuple[str, dict[str, float]]:
        raise NotImplementedError


class SaliencyEvaluator(_Evaluator):
    """The scores of `connnet evaluate maps --boundary`, under "saliency".

    Args:
        dataset_names: one or more datasets of the catalog, which are scored as one.
        output_dir: where to save the maps, if anywhere.
    """

    def __init__(
        self, dataset_names: str | Sequence[str], output_dir: str | Path | None = None
    ) -> None:
        super().__init__(dataset_names, output_dir)
        names = png_names(relative_names(list(self.records)))
        self._map_names = dict(zip(self.records, names, strict=True))

    @staticmethod
    def score_keys() -> list[str]:
        blank = score_map(np.zeros((1, 1), np.uint8), np.zeros((1, 1), bool), boundary=True)
        return list(summarize_maps([blank]).scores)

    def _measure(self, record: Record, output: dict[str, Any]) -> Any:
        levels = (saliency_of(output) * 255).round().to(torch.uint8).cpu().numpy()
        if self.output_dir:
            write_picture(self.output_dir / "map" / self._map_names[record["file_name"]], levels)
        return score_map(levels, union_mask(record), boundary=True)

    def _summarize(self, measurements: list[Any]) -> tuple[str, dict[str, float]]:
        return "saliency", summarize_maps(measurements).scores


class InstanceEvaluator(_Evaluator):
    """The scores of `connnet evaluate instances`, under "segm".

    Where the outputs also hold all ranked detections, as `Trainer`'s do, it scores those too.

    Args:
        dataset_names: one or more datasets of the catalog, which are scored as one.
        output_dir: where to save the instances as COCO results, if anywhere.
        class_agnostic: whether to take all instances as one class.
        class_names: the model's classes, in its order. By default they are the datasets' own.
    """

    def __init__(
        self,
        dataset_names: str | Sequence[str],
        output_dir: str | Path | None = None,
        *,
        class_agnostic: bool = False,
        class_names: Sequence[str] = (),
    ) -> None:
        super().__init__(dataset_names, output_dir)
        self.class_agnostic = class_agnostic
        self._ids = merge_classes([self.dataset])
        self._names = list(dict.fromkeys([*class_names, *self._ids]))
        if not class_agnostic and class_names and not self._ids.keys() & set(class_names):
            raise UserError(
                f"{self.dataset.name} has none of the model's classes, {', '.join(class_names)}"
            )

    @staticmethod
    def score_keys() -> list[str]:
        keys = list(score_instances([], []))
        return [*keys, *(RANKED_PREFIX + key for key in keys)]

    def _measure(self, record: Record, output: dict[str, Any]) -> Any:
        return coco_results(output["instances"]), output.get(RANKED)

    def _summarize(self, measurements: list[Any]) -> tuple[str, dict[str, float]]:
        kept, ranked = zip(*measurements, strict=True)
        if self.output_dir:
            self._save(self.output_dir, kept)
        scores = self._score(kept)
        if None not in ranked:
            scores |= {RANKED_PREFIX + key: value for key, value in self._score(ranked).items()}
        return "segm", scores

    def _score(self, by_image: Sequence[CocoResults]) -> dict[str, float]:
        detections = [
            result | {"image_id": record["image_id"]}
            for record, results in zip(self.records.values(), by_image, strict=True)
            for result in results
        ]
        if self.class_agnostic:
            one_class = [detection | {"category_id": 0} for detection in detections]
            return score_instances(one_class, renumbered(self.dataset.records))
        return score_instances(detections, records_with_classes(self.dataset, self._names))

    def _save(self, folder: Path, by_image: Sequence[CocoResults]) -> None:
        names = relative_names(list(self.records))
        images = [
            {
                "id": record["image_id"],
                "file_name": name.as_posix(),
                "height": record["height"],
                "width": record["width"],
                "has_classes": not self.class_agnostic,
            }
            for record, name in zip(self.records.values(), names, strict=True)
        ]
        write_instances(folder, zip(images, map(self._with_dataset_ids, by_image), strict=True))

    def _with_dataset_ids(self, results: CocoResults) -> CocoResults:
        """A class that the dataset lacks has no id there, and no bearing on its scores."""
        if self.class_agnostic:
            first_id = min(self._ids.values(), default=1)
            return [result | {"category_id": first_id} for result in results]
        ids = {self._names.index(name): number for name, number in self._ids.items()}
        return [
            result | {"category_id": ids[result["category_id"]]}
            for result in results
            if result["category_id"] in ids
        ]
