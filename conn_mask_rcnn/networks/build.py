"""The one builder of the networks that need no Detectron2."""

from fvcore.common.config import CfgNode

from conn_mask_rcnn.config import kind_of
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.dividing_net import DividingNet
from conn_mask_rcnn.networks.grouping_net import GroupingNet
from conn_mask_rcnn.networks.object_net import ObjectNet
from conn_mask_rcnn.networks.region_net import RegionNet
from conn_mask_rcnn.registries import INSTANCE_HEAD_REGISTRY

Network = ObjectNet | DividingNet | GroupingNet | RegionNet


def build_network(cfg: CfgNode, *, pretrained: bool = True) -> Network:
    """The network of MODEL.META_ARCHITECTURE.

    `pretrained=False` is for a caller who is about to load a weights file. The pretrained encoder
    is then read only where it is frozen, since such a file leaves it out.
    """
    pretrained = pretrained or bool(cfg.MODEL.ENCODER.LORA_RANK)
    if not kind_of(cfg).finds_instances:
        return ObjectNet.from_config(cfg, pretrained=pretrained)
    if not cfg.MODEL.CONNNET.CANVAS:
        raise UserError("ConnInstanceNet has static shapes: set MODEL.CONNNET.CANVAS")
    head = INSTANCE_HEAD_REGISTRY.get(cfg.MODEL.INSTANCES.HEAD)
    return head.from_config(cfg, pretrained=pretrained)


def check_test_augmentation(cfg: CfgNode) -> None:
    if cfg.TEST.AUG.ENABLED and kind_of(cfg).finds_instances:
        raise UserError("test-time augmentation averages whole-image cubes, so it is for ConnNet")
