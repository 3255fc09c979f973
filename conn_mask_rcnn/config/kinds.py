"""What a model is, for code that has only its config. Nothing else tests a model's type or name."""

from dataclasses import dataclass, replace

from fvcore.common.config import CfgNode

# The values of MODEL.BACKBONE.NAME that build MODEL.ENCODER, a timm model, for an R-CNN.
TIMM_BACKBONE = "build_timm_fpn_backbone"
DETAIL_BACKBONE = "build_detail_backbone"


@dataclass(frozen=True)
class Kind:
    """
    Attributes:
        is_network: It is a tensor-only network of this project, which trains on a whole `Batch`
            and exports to ONNX. The other models are Detectron2's detectors.
        finds_instances: It tells objects apart.
        is_standalone: It can be built without Detectron2.
        has_classes: It tells classes apart. To the others, every object is just salient.
        has_canvas: It sees every photo at one size, so its shapes are static.
        divides_mask: Its instances share out the saliency mask, so that each salient pixel has
            one owner.
        is_other_task: It predicts no masks, or classes of pixels too: a detector of boxes or
            keypoints, or a semantic or panoptic model. Detectron2's own loaders serve it.
        is_semantic: It learns a class for each pixel, from a dataset's `sem_seg_file_name`.
    """

    is_network: bool
    finds_instances: bool
    is_standalone: bool = False
    has_classes: bool = False
    has_canvas: bool = False
    divides_mask: bool = False
    is_other_task: bool = False
    is_semantic: bool = False


_DETECTOR = Kind(is_network=False, finds_instances=True)
# By meta-architecture. A subclass of one of these enters itself.
KINDS = {
    "ConnNet": Kind(is_network=True, finds_instances=False, is_standalone=True),
    "ConnInstanceNet": Kind(is_network=True, finds_instances=True, is_standalone=True),
}


def kind_of(cfg: CfgNode) -> Kind:
    kind = KINDS.get(cfg.MODEL.META_ARCHITECTURE, _DETECTOR)
    if kind.is_network:
        divides = kind.finds_instances and cfg.MODEL.INSTANCES.HEAD == "dividing"
        return replace(kind, has_canvas=bool(cfg.MODEL.CONNNET.CANVAS), divides_mask=divides)
    has_masks = cfg.MODEL.get("MASK_ON") or cfg.MODEL.ROI_HEADS.get("NAME") == "ConnROIHeads"
    is_semantic = cfg.MODEL.META_ARCHITECTURE in ("SemanticSegmentor", "PanopticFPN")
    return replace(
        kind,
        has_classes=cfg.MODEL[class_section(cfg)].NUM_CLASSES > 1,
        is_other_task=is_semantic or not has_masks,
        is_semantic=is_semantic,
    )


def class_section(cfg: CfgNode) -> str:
    """The section of MODEL whose NUM_CLASSES a detector reads."""
    return "RETINANET" if cfg.MODEL.META_ARCHITECTURE == "RetinaNet" else "ROI_HEADS"


def max_instances(cfg: CfgNode) -> int:
    """The most that a model finds in a photo. Owners have 8 bits, and 255 is nobody's."""
    own = cfg.MODEL.INSTANCES.REGIONS if kind_of(cfg).is_network else 254
    return int(min(own, cfg.TEST.get("DETECTIONS_PER_IMAGE", own)))
