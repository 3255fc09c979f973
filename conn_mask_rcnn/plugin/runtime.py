"""A GeneralizedRCNN behind the interface of the project's own networks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.structures import Instances
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.config import config_to_values, kind_of
from conn_mask_rcnn.connectivity.cubes import BACKGROUND_LOGIT
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.lora import merge_lora
from conn_mask_rcnn.networks.pipeline import Pipeline
from conn_mask_rcnn.networks.ranking import drop_low_scores, rank_mask_logits
from conn_mask_rcnn.networks.regions import paste, pick
from conn_mask_rcnn.networks.structures import UNOWNED, Logits
from conn_mask_rcnn.plugin.batches import Inputs, swap_channels
from conn_mask_rcnn.plugin.configuration import restore_config
from conn_mask_rcnn.plugin.evaluators import UNION_SCORE
from conn_mask_rcnn.plugin.initialization import initialize_model
from conn_mask_rcnn.plugin.outputs import predict_sample


class RCNNNetwork(nn.Module):
    """Its saliency map is the soft union of the instances that it is sure of."""

    def __init__(self, rcnn: nn.Module, image_format: str) -> None:
        super().__init__()
        self.rcnn: Any = rcnn
        self.image_format = image_format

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


class PostProcessedRCNN(nn.Module):
    """An R-CNN whose outputs are those of `connnet predict`."""

    def __init__(self, cfg: CfgNode, rcnn: nn.Module) -> None:
        super().__init__()
        if kind_of(cfg).is_semantic:
            raise UserError(
                f"{cfg.MODEL.META_ARCHITECTURE} gives each pixel a class, and no salient masks: "
                "run it with Detectron2's DefaultPredictor"
            )
        if not getattr(getattr(rcnn, "roi_heads", None), "mask_on", False):
            raise UserError("the model predicts no masks: set MODEL.MASK_ON True")
        self.pipeline = Pipeline.from_config(cfg, RCNNNetwork(rcnn, cfg.INPUT.FORMAT))
        self._settings = cfg.INPUT.FORMAT, cfg.MODEL.INSTANCES.SCORE_THRESHOLD

    def forward(self, inputs: Inputs) -> list[dict[str, Any]]:
        return [predict_sample(self.pipeline, sample, *self._settings) for sample in inputs]


def load_pipeline(weights: Path, stored: CfgNode) -> Pipeline:
    """For a model that only Detectron2 can build. `stored` is its file's config, maybe adjusted."""
    header = replace(read_header(weights), config=config_to_values(stored))
    cfg = restore_config(header, ["MODEL.WEIGHTS", str(weights), "MODEL.DEVICE", "cpu"])
    model: Any = initialize_model(cfg, strict=True)
    merge_lora(model)
    model = model if kind_of(cfg).is_network else PostProcessedRCNN(cfg, model)
    return model.pipeline.eval().requires_grad_(False)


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
