"""The project's networks as Detectron2 meta-architectures."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from torch import Tensor, nn

from conn_mask_rcnn.checkpoints.zoo import has_trained_weights
from conn_mask_rcnn.config.kinds import KINDS, Kind
from conn_mask_rcnn.networks.build import build_network
from conn_mask_rcnn.networks.pipeline import Pipeline
from conn_mask_rcnn.networks.structures import Batch
from conn_mask_rcnn.plugin.batches import Inputs, inputs_to_batch
from conn_mask_rcnn.plugin.outputs import predict_sample
from conn_mask_rcnn.plugin.unused_keys import MODEL_RULES, refuse_unused_keys
from conn_mask_rcnn.registries import note_source

NETWORK_PREFIX = "pipeline.network."


class NetworkModel(nn.Module):
    """Detectron2's model interface around a tensor-only network.

    Its state has the network's own names, so it is the same in a .pth file as in one of ours.
    """

    kind: ClassVar[Kind]
    _network_parts: frozenset[str] = frozenset()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__ != __name__:
            KINDS[cls.__name__] = replace(cls.kind, is_standalone=False)
            note_source(cls.__name__, cls)

    @configurable
    def __init__(
        self, *, pipeline: Pipeline, image_format: str = "RGB", score_threshold: float = 0.3
    ) -> None:
        """
        Args:
            pipeline: the network, with its resizing.
            image_format: "RGB" or "BGR", the order of the channels in each input's "image".
            score_threshold: instances that score less are left out of the outputs.
        """
        super().__init__()
        self.pipeline = pipeline
        self._network_parts = frozenset(dict(pipeline.network.named_children()))
        self.image_format = image_format
        self.score_threshold = score_threshold
        self.register_state_dict_post_hook(_shorten_names)
        self.register_load_state_dict_pre_hook(_lengthen_names)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        refuse_unused_keys(cfg, MODEL_RULES)
        return {
            "pipeline": Pipeline.from_config(cfg, cls.build_network(cfg)),
            "image_format": cfg.INPUT.FORMAT,
            "score_threshold": cfg.MODEL.INSTANCES.SCORE_THRESHOLD,
        }

    @classmethod
    def build_network(cls, cfg: CfgNode) -> nn.Module:
        """A subclass's network must have `losses` and `forward`, as those of `networks` do."""
        return build_network(cfg, pretrained=not has_trained_weights(cfg))

    def __getattr__(self, name: str) -> Any:
        """Detectron2's checkpointer follows the names in the state as attributes."""
        if name not in self._network_parts:
            return super().__getattr__(name)
        return getattr(self.network, name)

    @property
    def network(self) -> Any:
        return self.pipeline.network

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, inputs: Inputs | Batch) -> dict[str, Tensor] | list[dict[str, Any]]:
        """The losses in training, and otherwise what `predict_sample` gives for each image."""
        if isinstance(inputs, Batch):
            return self.network.losses(inputs)
        if not self.training:
            settings = self.image_format, self.score_threshold
            return [predict_sample(self.pipeline, sample, *settings) for sample in inputs]
        canvas = self.pipeline.sizing.canvas
        return self.network.losses(inputs_to_batch(inputs, self.image_format, canvas, self.device))


@META_ARCH_REGISTRY.register()
class ConnNet(NetworkModel):
    """Salient objects: one connectivity cube for the whole image."""

    kind = KINDS["ConnNet"]


@META_ARCH_REGISTRY.register()
class ConnInstanceNet(NetworkModel):
    """Salient objects and their instances, in one pass with static shapes."""

    kind = KINDS["ConnInstanceNet"]


def _shorten_names(
    model: NetworkModel, state: dict[str, Tensor], prefix: str, *unused: Any
) -> None:
    for name in [name for name in state if name.startswith(prefix + NETWORK_PREFIX)]:
        state[name.replace(NETWORK_PREFIX, "", 1)] = state.pop(name)


def _lengthen_names(
    model: NetworkModel, state: dict[str, Tensor], prefix: str, *unused: Any
) -> None:
    for name in model.network.state_dict():
        if prefix + name in state:
            state[prefix + NETWORK_PREFIX + name] = state.pop(prefix + name)
