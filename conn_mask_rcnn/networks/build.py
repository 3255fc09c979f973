"""The one builder of the networks that need no Detectron2."""

from fvcore.common.config import CfgNode

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.instance_net import InstanceNet
from conn_mask_rcnn.networks.object_net import ObjectNet

Network = ObjectNet | InstanceNet

NETWORKS: dict[str, type[Network]] = {"ConnNet": ObjectNet, "ConnInstanceNet": InstanceNet}


def build_network(cfg: CfgNode, *, pretrained: bool = True) -> Network:
    """The network of MODEL.META_ARCHITECTURE.

    `pretrained=False` is for a caller who is about to load a weights file. The pretrained encoder
    is then read only where it is frozen, since such a file leaves it out.
    """
    pretrained = pretrained or bool(cfg.MODEL.ENCODER.LORA_RANK)
    return NETWORKS[cfg.MODEL.META_ARCHITECTURE].from_config(cfg, pretrained=pretrained)


def check_test_augmentation(cfg: CfgNode) -> None:
    if cfg.TEST.AUG.ENABLED and cfg.MODEL.META_ARCHITECTURE != "ConnNet":
        raise UserError("test-time augmentation averages whole-image cubes, so it is for ConnNet")
