"""A GeneralizedRCNN checkpoint behind the interface of the project's own networks."""

from pathlib import Path
from typing import Any

import torch
from detectron2.structures import Instances
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.connectivity.cubes import BACKGROUND_LOGIT
from conn_mask_rcnn.networks.ranking import drop_low_scores, rank_mask_logits
from conn_mask_rcnn.networks.regions import paste, pick
from conn_mask_rcnn.networks.structures import UNOWNED, Logits
from conn_mask_rcnn.plugin.batches import swap_channels
from conn_mask_rcnn.plugin.configuration import restore_config
from conn_mask_rcnn.plugin.evaluators import UNION_SCORE
from conn_mask_rcnn.plugin.initialization import initialize_model


class RCNNNetwork(nn.Module):
    def __init__(self, weights: Path) -> None:
        super().__init__()
        cfg = restore_config(read_header(weights))
        cfg.MODEL.WEIGHTS, cfg.MODEL.DEVICE = str(weights), "cpu"
        self.rcnn: Any = initialize_model(cfg, strict=True)[0]
        self.image_format = cfg.INPUT.FORMAT

    def forward(self, images: Tensor, min_score: Tensor) -> Logits:
        """`images` is (N, 3, H, W) RGB from 0 to 255."""
        inputs = [{"image": image} for image in swap_channels(images, self.image_format)]
        results = self.rcnn.inference(inputs, do_postprocess=False)
        results = [detections[: UNOWNED - 1] for detections in results]  # owners have 8 bits
        slots = max(1, *map(len, results))
        masks, scores, classes = map(
            torch.stack, zip(*(_paste(r, slots) for r in results), strict=True)
        )
        is_sure = (scores >= UNION_SCORE)[..., None, None]
        union = torch.where(is_sure, masks, BACKGROUND_LOGIT).amax(1, keepdim=True)
        scores, order = drop_low_scores(min_score, *rank_mask_logits(masks, scores))
        return Logits(union, pick(masks, order), scores, pick(classes, order))


def _paste(detections: Instances, slots: int) -> tuple[Tensor, ...]:
    """(slots, H, W) mask logits, and (slots,) scores and classes, padded with empty instances."""
    height, width = detections.image_size
    detections = detections[detections.pred_boxes.nonempty()]
    boxes = detections.pred_boxes.tensor
    boxes = boxes / boxes.new_tensor([width, height, width, height])
    crops = detections.pred_masks[:, 0].logit(eps=1e-6)
    masks = paste(crops - BACKGROUND_LOGIT, boxes, (height, width)) + BACKGROUND_LOGIT
    spare = slots - len(masks)
    masks = F.pad(masks, (0, 0, 0, 0, 0, spare), value=BACKGROUND_LOGIT)
    return masks, *(F.pad(row, (0, spare)) for row in (detections.scores, detections.pred_classes))
