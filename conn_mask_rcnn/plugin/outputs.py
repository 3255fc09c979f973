"""A pipeline's answer in Detectron2's form, so that what is scored is what `predict` gives."""

from typing import Any

import torch
from detectron2.structures import Boxes, Instances

from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.pipeline import Pipeline, split_owners
from conn_mask_rcnn.plugin.batches import swap_channels

_MASK_THRESHOLD = 0.5


def predict_sample(
    pipeline: Pipeline, sample: dict[str, Any], image_format: str, score_threshold: float
) -> dict[str, Any]:
    """For one of Detectron2's inputs, at its "height" and "width".

    Returns:
        "saliency", (H, W) in [0, 1], and from an instance model "instances", which do not overlap.
    """
    image = sample.get("photo", sample["image"]).to(next(pipeline.parameters()).device)
    photos = swap_channels(image.float(), image_format)[None]
    size = sample.get("height", photos.shape[-2]), sample.get("width", photos.shape[-1])
    coarse = pipeline.predict(pipeline.shrink(photos), photos.new_full((), score_threshold))
    photos = photos if photos.shape[-2:] == size else resize(photos, size)
    saliency, *instances = (field[0] for field in pipeline.enlarge(coarse, photos, _MASK_THRESHOLD))
    if not instances:
        return {"saliency": saliency}
    owners, scores, *classes = instances
    masks, boxes, found = split_owners(owners, len(scores))
    detections = Instances(
        size,
        pred_masks=masks,
        pred_boxes=Boxes(boxes),
        scores=scores[found],
        pred_classes=classes[0][found] if classes else torch.zeros_like(found),
    )
    return {"saliency": saliency, "instances": detections}
