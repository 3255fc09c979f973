"""A pipeline's answer in Detectron2's form, so that what is scored is what `predict` gives."""

from functools import partial
from typing import Any

import torch
from detectron2.structures import Boxes, Instances

from conn_mask_rcnn.inference.assembly import Maps, Settings, assemble, network_level
from conn_mask_rcnn.matting.pyramid import build_pyramid
from conn_mask_rcnn.media.images import Photo
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.pipeline import Pipeline
from conn_mask_rcnn.parallel import thread_count
from conn_mask_rcnn.plugin.batches import swap_channels
from conn_mask_rcnn.plugin.ranked import RANKED, WANTS_RANKED, network_results

_MASK_THRESHOLD = 0.5


def predict_sample(
    pipeline: Pipeline, sample: dict[str, Any], image_format: str, score_threshold: float
) -> dict[str, Any]:
    """For one of Detectron2's inputs, at its "height" and "width".

    Returns:
        "saliency", (H, W) in [0, 1], and from an instance model "instances", which do not overlap.
        A sample with WANTS_RANKED also gets all ranked detections, under RANKED.
    """
    image = sample.get("photo", sample["image"]).to(next(pipeline.parameters()).device)
    photos = swap_channels(image.float(), image_format)[None]
    size = sample.get("height", photos.shape[-2]), sample.get("width", photos.shape[-1])
    lowest_score = 0.0 if sample.get(WANTS_RANKED) else score_threshold
    logits = pipeline.network(pipeline.shrink(photos), photos.new_full((), lowest_score))
    coarse = pipeline.keep(logits, photos.new_full((), score_threshold))
    photos = photos if photos.shape[-2:] == size else resize(photos, size)
    photo = Photo(photos[0].round().byte().permute(1, 2, 0).contiguous().cpu().numpy())
    levels = build_pyramid(photo)
    seen = network_level(levels, pipeline.sizing.canvas)
    fields = pipeline.enlarge(coarse, seen.shape[:2], _MASK_THRESHOLD)
    maps = Maps(*(field[0].detach().cpu().numpy() for field in fields))
    settings = Settings(
        _MASK_THRESHOLD, score_threshold, pipeline.refine_edges, thread_count(), pipeline.divides
    )
    found = assemble(maps, photo, levels, settings)
    tensor = partial(torch.tensor, device=image.device)  # a copy, as the masks are read-only
    if found.masks is None:
        return {"saliency": tensor(found.saliency)}
    detections = Instances(
        size,
        pred_masks=tensor(found.masks),
        pred_boxes=Boxes(tensor(found.boxes)),
        scores=tensor(found.scores),
        pred_classes=tensor(found.classes),
    )
    output = {"saliency": tensor(found.saliency), "instances": detections}
    if sample.get(WANTS_RANKED):
        output[RANKED] = network_results(detections, logits, score_threshold)
    return output
