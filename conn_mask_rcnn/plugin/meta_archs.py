"""The project's networks as Detectron2 meta-architectures."""

from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from conn_mask_rcnn.networks.build import Network, build_network
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.pipeline import Pipeline, Sizing
from conn_mask_rcnn.networks.regions import mask_boxes
from conn_mask_rcnn.networks.structures import Batch
from conn_mask_rcnn.plugin.batches import Inputs, inputs_to_batch, swap_channels


class NetworkModel(nn.Module):
    """Detectron2's model interface around a tensor-only network."""

    @configurable
    def __init__(self, *, network: Network, sizing: Sizing, image_format: str = "RGB") -> None:
        super().__init__()
        self.pipeline = Pipeline(network, sizing)
        self.image_format = image_format

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {
            "network": build_network(cfg, pretrained=not cfg.MODEL.WEIGHTS),
            "sizing": Sizing.from_config(cfg),
            "image_format": cfg.INPUT.FORMAT,
        }

    @property
    def network(self) -> Network:
        network: Any = self.pipeline.network
        return network

    @property
    def device(self) -> torch.device:
        return self.network.encoder.pixel_mean.device

    def forward(self, inputs: Inputs | Batch) -> dict[str, Tensor] | list[dict[str, Any]]:
        """The losses in training. Otherwise a dict for each image, at its "height" and "width":

        "saliency" is (H, W) in [0, 1], and "instances" holds all of an instance model's detections.
        """
        if isinstance(inputs, Batch):
            return self.network.losses(inputs)
        if not self.training:
            return [self._infer(sample) for sample in inputs]
        canvas = self.pipeline.sizing.canvas
        return self.network.losses(inputs_to_batch(inputs, self.image_format, canvas, self.device))

    def _infer(self, sample: dict[str, Any]) -> dict[str, Any]:
        photos = swap_channels(sample["image"].to(self.device).float(), self.image_format)[None]
        size = sample.get("height", photos.shape[-2]), sample.get("width", photos.shape[-1])
        small = self.pipeline.shrink(photos)
        logits = self.network(small)
        saliency = self.pipeline.refiner(logits.saliency, small, resize(photos, size))
        output = {"saliency": saliency[0, 0].sigmoid()}
        if logits.instances is None:
            return output
        masks = resize(logits.instances, size)[0] > 0
        detections = Instances(
            size,
            pred_masks=masks,
            pred_boxes=Boxes(mask_boxes(masks)),
            scores=logits.scores[0],
            pred_classes=torch.zeros(len(masks), dtype=torch.int64, device=self.device),
        )
        return output | {"instances": detections[detections.pred_boxes.nonempty()]}


@META_ARCH_REGISTRY.register()
class ConnNet(NetworkModel):
    """Salient objects: one connectivity cube for the whole image."""


@META_ARCH_REGISTRY.register()
class ConnInstanceNet(NetworkModel):
    """Salient objects and their instances, in one pass with static shapes."""


def weight_holder(model: nn.Module) -> nn.Module:
    """The part of a model that a weights file holds."""
    return model.network if isinstance(model, NetworkModel) else model
