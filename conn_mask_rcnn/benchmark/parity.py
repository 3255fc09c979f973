"""What each fast path costs in accuracy, on a converted dataset."""

from collections.abc import Iterator

import cv2

from conn_mask_rcnn.benchmark.rows import NotMeasured, Reading, Row, difference
from conn_mask_rcnn.benchmark.workload import Workload
from conn_mask_rcnn.datasets.coco import Record, union_mask
from conn_mask_rcnn.datasets.loading import load_dataset
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Prediction, Predictor
from conn_mask_rcnn.media.rle import encode_mask
from conn_mask_rcnn.metrics.instances import score_instances
from conn_mask_rcnn.metrics.maps import score_map, summarize_maps


def zoo(work: Workload) -> Iterator[Row]:
    sets = {
        "objects-fast": work.objects_set,
        "objects": work.objects_set,
        "instances": work.instances_set,
        "instances-fast": work.instances_set,
    }
    for model, dataset in sets.items():
        name = f"{work.place}, {model} against eager float32"
        if dataset is None:
            yield Row(name, note="It needs --objects-set or, for instances, --instances-set.")
            continue
        records = load_dataset(dataset).records
        records = records[: work.count(len(records))]
        fast, eager = (
            _score(Predictor(work.models[model], device=work.device, eager=eager), records)
            for eager in (False, True)
        )
        for key in fast:
            readings = Reading("Predictor", fast[key]), Reading("eager=True", eager[key])
            yield difference(f"{name}: {key}", *readings, f"{len(records):,} of {dataset}")


def _score(predictor: Predictor, records: list[Record]) -> dict[str, float]:
    maps, detections = [], []
    for record, found in zip(records, _predictions(predictor, records), strict=True):
        maps.append(score_map(cv2.convertScaleAbs(found.saliency, alpha=255), union_mask(record)))
        if found.masks is not None and found.scores is not None:
            place = {"image_id": record["image_id"], "category_id": 0}
            detections += [
                place | {"segmentation": encode_mask(mask), "score": float(score)}
                for mask, score in zip(found.masks, found.scores, strict=True)
            ]
    scores = {"max F": summarize_maps(maps).scores["max_f"]}
    if predictor.model.kind.finds_instances:
        scores["AP"] = 100 * score_instances(detections, records)["ap"]
    return scores


def _predictions(predictor: Predictor, records: list[Record]) -> Iterator[Prediction]:
    for batch in predictor.batches(record["file_name"] for record in records):
        for outcome in batch:
            if isinstance(outcome, UserError):
                raise outcome
            yield outcome[1]


def few_proposals(work: Workload) -> Iterator[Row]:
    """The shipped settings against Detectron2's defaults, for our R-CNN and for the peer."""
    from conn_mask_rcnn.benchmark import stock
    from conn_mask_rcnn.plugin.initialization import initialize_model
    from conn_mask_rcnn.training import Trainer

    trained = [name for name in ("conn_mask_rcnn", "mask_rcnn") if work.models[name]]
    if not (trained and work.instances_set):
        raise NotMeasured("It needs --instances-set, and --conn-rcnn-weights or --rcnn-weights.")
    for name in trained:
        readings = []
        for label, settings in (("as shipped", {}), ("defaults", stock.DEFAULT_SETTINGS)):
            cfg = stock.rcnn_config(work, name, settings)
            cfg.DATASETS.TEST, cfg.TEST.SAVE_PREDICTIONS = (work.instances_set,), False
            scores = Trainer.test(cfg, initialize_model(cfg, strict=True))
            readings.append(Reading(label, scores["segm"]["ap"]))
        shipped, defaults = readings
        title = f"{work.place}, {name}.yaml against Detectron2's default settings: AP"
        yield difference(title, shipped, defaults, work.instances_set)
