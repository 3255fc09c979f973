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
from conn_mask_rcnn.media.rle import encode_mask
from conn_mask_rcnn.metrics.instances import score_instances
from conn_mask_rcnn.metrics.maps import score_map, summarize_maps
from conn_mask_rcnn.plugin.batches import Inputs
from conn_mask_rcnn.plugin.catalog import get_dataset, pooled_name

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
        """Any datasets of the catalog, scored as one. Predictions are kept in `output_dir`."""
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
    """The scores of `connnet evaluate maps --boundary`, under "saliency"."""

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
    """mAP^r at 0.5 and 0.7 with COCO AP beside it, under "segm"."""

    def __init__(
        self,
        dataset_names: str | Sequence[str],
        output_dir: str | Path | None = None,
        *,
        class_agnostic: bool = False,
        class_names: Sequence[str] = (),
    ) -> None:
        """`class_names` are the model's, in its order. By default they are the datasets' own."""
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
        return list(score_instances([], []))

    def _measure(self, record: Record, output: dict[str, Any]) -> Any:
        found = output["instances"].to("cpu")
        fields = found.pred_masks.numpy(), found.scores.tolist(), found.pred_classes.tolist()
        return [
            {
                "segmentation": encode_mask(mask),
                "score": score,
                "category_id": 0 if self.class_agnostic else category,
            }
            for mask, score, category in zip(*fields, strict=True)
        ]

    def _summarize(self, measurements: list[Any]) -> tuple[str, dict[str, float]]:
        found, dataset = dict(zip(self.records, measurements, strict=True)), self.dataset
        truths = (
            renumbered(dataset.records)
            if self.class_agnostic
            else records_with_classes(dataset, self._names)
        )
        detections = [
            d | {"image_id": r["image_id"]} for r in truths for d in found[r["file_name"]]
        ]
        if self.output_dir:
            self._save(self.output_dir, measurements)
        return "segm", score_instances(detections, truths)

    def _save(self, folder: Path, measurements: list[Any]) -> None:
        """A class that the dataset lacks has no id there, and no bearing on its scores."""
        ids = {self._names.index(name): number for name, number in self._ids.items()}
        ids = {0: min(ids.values(), default=1)} if self.class_agnostic else ids
        images = [
            {"id": record["image_id"], "file_name": name.as_posix()}
            | {side: record[side] for side in ("height", "width")}
            | {"has_classes": not self.class_agnostic}
            for record, name in zip(
                self.records.values(), relative_names(list(self.records)), strict=True
            )
        ]
        results = [
            [d | {"category_id": ids[d["category_id"]]} for d in found if d["category_id"] in ids]
            for found in measurements
        ]
        write_instances(folder, zip(images, results, strict=True))
