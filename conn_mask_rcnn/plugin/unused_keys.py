"""A key that the user sets is honoured, or refused with the key to use.

Each rule names keys that have no effect under some condition. The part that would have read them
checks its rules, so a researcher who replaces that part may give the keys a meaning.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from detectron2.config import CfgNode, get_cfg

from conn_mask_rcnn.config import add_connectivity_config, get_config, kind_of, list_configs
from conn_mask_rcnn.config.kinds import DETAIL_BACKBONE, TIMM_BACKBONE
from conn_mask_rcnn.config.origins import keys_set_by_user
from conn_mask_rcnn.config.values import flatten, is_under
from conn_mask_rcnn.problems import refuse_if_any


class Rule(NamedTuple):
    keys: str  # or whole sections, with spaces between them
    are_unused: Callable[[CfgNode], Any]
    advice: str


def _always(cfg: CfgNode) -> bool:
    return True


def _is_network(cfg: CfgNode) -> bool:
    return kind_of(cfg).is_standalone  # a subclass may read any key


def _is_object_network(cfg: CfgNode) -> bool:
    return _is_network(cfg) and not kind_of(cfg).finds_instances


def _is_instance_network(cfg: CfgNode) -> bool:
    return _is_network(cfg) and kind_of(cfg).finds_instances


def _is_detector(cfg: CfgNode) -> bool:
    return not kind_of(cfg).is_network


def _has_timm_backbone(cfg: CfgNode) -> bool:
    return _is_detector(cfg) and cfg.MODEL.BACKBONE.NAME in (TIMM_BACKBONE, DETAIL_BACKBONE)


def _has_detail_backbone(cfg: CfgNode) -> bool:
    return _is_detector(cfg) and cfg.MODEL.BACKBONE.NAME == DETAIL_BACKBONE


def has_resnet(cfg: CfgNode) -> bool:
    """Whether its backbone is one of Detectron2's, which only MODEL.WEIGHTS can fill."""
    return _is_detector(cfg) and not _has_timm_backbone(cfg)


def _has_stock_mask_head(cfg: CfgNode) -> bool:
    heads = cfg.MODEL.ROI_HEADS.NAME, cfg.MODEL.ROI_MASK_HEAD.NAME
    is_stock = heads[1] in ("MaskRCNNConvUpsampleHead", "UpsampleConvMaskHead")
    return _is_detector(cfg) and is_stock and heads != ("ConnROIHeads", "MaskRCNNConvUpsampleHead")


_DETECTOR_SECTIONS = """MODEL.FPN MODEL.PROPOSAL_GENERATOR MODEL.ANCHOR_GENERATOR MODEL.RPN
MODEL.ROI_HEADS MODEL.ROI_BOX_HEAD MODEL.ROI_BOX_CASCADE_HEAD MODEL.ROI_MASK_HEAD MODEL.RETINANET
MODEL.ROI_KEYPOINT_HEAD MODEL.SEM_SEG_HEAD MODEL.PANOPTIC_FPN MODEL.KEYPOINT_ON"""

MODEL_RULES = (
    Rule(
        "MODEL.RESNETS MODEL.BACKBONE",
        _is_network,
        "Choose the encoder with MODEL.ENCODER.NAME, and freeze it with MODEL.ENCODER.LORA_RANK",
    ),
    Rule("MODEL.PIXEL_MEAN MODEL.PIXEL_STD", _is_network, "MODEL.ENCODER.NAME brings its own"),
    Rule("MODEL.ROI_HEADS.SCORE_THRESH_TEST", _is_network, "Use MODEL.INSTANCES.SCORE_THRESHOLD"),
    Rule(
        _DETECTOR_SECTIONS, _is_network, "It is for an R-CNN: see MODEL.CONNNET and MODEL.INSTANCES"
    ),
    Rule(
        "MODEL.INSTANCES TEST.DETECTIONS_PER_IMAGE",
        _is_object_network,
        "It is for instances: set MODEL.META_ARCHITECTURE ConnInstanceNet",
    ),
    Rule("SOLVER.DISTILL", lambda cfg: not _is_object_network(cfg), "It is for ConnNet"),
    Rule("MODEL.CONNNET.DECODER", _is_instance_network, "Use MODEL.INSTANCES.HEAD"),
    Rule(
        "MODEL.CONNNET.DECODER MODEL.CONNNET.NON_LOCAL_STAGE MODEL.CONNNET.CANVAS MODEL.INT8",
        _is_detector,
        "It is for ConnNet. An R-CNN has MODEL.FPN and INPUT.MIN_SIZE_TEST",
    ),
    Rule(
        "MODEL.CONNNET.DIM",
        lambda cfg: _is_detector(cfg) and not _has_detail_backbone(cfg),
        "Use MODEL.FPN.OUT_CHANNELS",
    ),
    Rule(
        "MODEL.FPN.IN_FEATURES MODEL.FPN.NORM MODEL.FPN.FUSE_TYPE",
        _has_detail_backbone,
        f"It is for an FPN: set MODEL.BACKBONE.NAME {TIMM_BACKBONE}",
    ),
    Rule(
        "MODEL.INSTANCES.HEAD MODEL.INSTANCES.REGIONS MODEL.INSTANCES.DIM MODEL.INSTANCES.DEPTH",
        _is_detector,
        "An R-CNN has MODEL.ROI_MASK_HEAD and TEST.DETECTIONS_PER_IMAGE",
    ),
    Rule(
        "MODEL.ENCODER.FEATURES MODEL.ENCODER.PATCH MODEL.ENCODER.LORA_RANK",
        has_resnet,
        f"It is for a timm model: set MODEL.BACKBONE.NAME {TIMM_BACKBONE}",
    ),
    Rule(
        "MODEL.ENCODER.NAME",
        lambda cfg: has_resnet(cfg) and not cfg.MODEL.ENCODER.NAME.startswith("resnet"),
        f"To build that model, set MODEL.BACKBONE.NAME {TIMM_BACKBONE}",
    ),
    Rule(
        "MODEL.ENCODER.NAME MODEL.ENCODER.FILE MODEL.ENCODER.PRETRAINED",
        lambda cfg: has_resnet(cfg) and cfg.MODEL.ENCODER.PRETRAINED and not cfg.MODEL.WEIGHTS,
        "An empty MODEL.WEIGHTS starts from scratch: set it to connnet://imagenet/resnet50.tv_in1k",
    ),
    Rule("MODEL.ENCODER.MERGE", _is_detector, "Use MODEL.ENCODER.PATCH"),
    Rule(
        "MODEL.RESNETS MODEL.BACKBONE.FREEZE_AT",
        _has_timm_backbone,
        "Use MODEL.ENCODER.NAME, and MODEL.ENCODER.LORA_RANK to freeze it",
    ),
    Rule(
        "MODEL.ROI_HEADS MODEL.ROI_BOX_HEAD MODEL.RPN",
        lambda cfg: cfg.MODEL.META_ARCHITECTURE == "RetinaNet",
        "It is for an R-CNN: see MODEL.RETINANET",
    ),
    Rule(
        "MODEL.ROI_MASK_HEAD MODEL.CONNECTIVITY",
        lambda cfg: kind_of(cfg).is_other_task and not cfg.MODEL.MASK_ON,
        "It is for an R-CNN with MODEL.MASK_ON True",
    ),
    Rule(
        "MODEL.CONNECTIVITY",
        _has_stock_mask_head,
        "Set MODEL.ROI_MASK_HEAD.NAME ConnectivityMaskHead",
    ),
    Rule(
        "MODEL.CONNECTIVITY.NEIGHBORHOOD",
        lambda cfg: cfg.MODEL.CONNECTIVITY.OFFSETS,
        "MODEL.CONNECTIVITY.OFFSETS takes its place: set that to ()",
    ),
)

_OR_STOCK = "or set DATALOADER.BATCHED False for Detectron2's own loader"
LOADER_RULES = (
    Rule(
        "INPUT.CROP INPUT.MIN_SIZE_TRAIN_SAMPLING INPUT.MAX_SIZE_TRAIN",
        lambda cfg: cfg.DATALOADER.BATCHED,
        f"Use INPUT.AUGMENT.ZOOM, {_OR_STOCK}",
    ),
    Rule(
        "INPUT.MIN_SIZE_TRAIN",
        lambda cfg: (
            cfg.DATALOADER.BATCHED
            and (kind_of(cfg).has_canvas or len(cfg.INPUT.MIN_SIZE_TRAIN) > 1)
        ),
        f"Give one size (MODEL.CONNNET.CANVAS, if it has one) and INPUT.AUGMENT.ZOOM, {_OR_STOCK}",
    ),
    Rule(
        "DATALOADER.SAMPLER_TRAIN DATALOADER.REPEAT_THRESHOLD DATALOADER.REPEAT_SQRT",
        lambda cfg: cfg.DATALOADER.BATCHED,
        f"Use DATASETS.TRAIN_SHARES, {_OR_STOCK}",
    ),
    Rule(
        """MODEL.LOAD_PROPOSALS MODEL.KEYPOINT_ON DATASETS.PROPOSAL_FILES_TRAIN TEST.PRECISE_BN
        DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TRAIN""",
        lambda cfg: cfg.DATALOADER.BATCHED,
        f"Leave it out, {_OR_STOCK}",
    ),
    Rule(
        "DATALOADER.BATCHED",
        lambda cfg: cfg.MODEL.KEYPOINT_ON or cfg.MODEL.LOAD_PROPOSALS or kind_of(cfg).is_semantic,
        "Only Detectron2's own loader gives keypoints, proposals and semantic labels: set it False",
    ),
    Rule(
        "DATASETS.GROUPING_ONLY",
        lambda cfg: not (kind_of(cfg).divides_mask and cfg.DATALOADER.BATCHED),
        "It is for MODEL.INSTANCES.HEAD dividing, with DATALOADER.BATCHED True",
    ),
    Rule(
        """INPUT.AUGMENT DATASETS.TRAIN_SHARES DATASETS.MAX_REPEATS DATASETS.MIN_COMPONENT_AREA
        DATALOADER.CACHE_SHARE""",
        lambda cfg: not cfg.DATALOADER.BATCHED,
        "Set DATALOADER.BATCHED True, or use INPUT.CROP and DATALOADER.SAMPLER_TRAIN",
    ),
)

TEST_RULES = (
    Rule("TEST.AUG.MIN_SIZES TEST.AUG.MAX_SIZE TEST.AUG.FLIP", _always, "Use TEST.AUG.SCALES"),
    Rule(
        "TEST.AUG.SCALES",
        lambda cfg: kind_of(cfg).has_canvas or kind_of(cfg).finds_instances,
        "It is for a ConnNet without a MODEL.CONNNET.CANVAS",
    ),
    Rule(
        "INPUT.MIN_SIZE_TEST INPUT.MAX_SIZE_TEST",
        lambda cfg: kind_of(cfg).has_canvas,
        "Use MODEL.CONNNET.CANVAS",
    ),
    Rule(
        """DATASETS.PROPOSAL_FILES_TEST DATASETS.PRECOMPUTED_PROPOSAL_TOPK_TEST
        TEST.KEYPOINT_OKS_SIGMAS""",
        lambda cfg: not kind_of(cfg).is_other_task,
        "Override Trainer.build_test_loader and Trainer.build_evaluator",
    ),
)

SOLVER_RULES = (
    Rule(
        "SOLVER.MOMENTUM",
        lambda cfg: cfg.SOLVER.OPTIMIZER == "AdamW",
        "Set SOLVER.OPTIMIZER SGD or Muon",
    ),
    Rule("SOLVER.NESTEROV", lambda cfg: cfg.SOLVER.OPTIMIZER != "SGD", "Set SOLVER.OPTIMIZER SGD"),
    Rule(
        "SOLVER.CLIP_GRADIENTS",
        lambda cfg: not cfg.SOLVER.CLIP_GRADIENTS.ENABLED,
        "Set SOLVER.CLIP_GRADIENTS.ENABLED True, or SOLVER.MAX_GRAD_NORM for the whole model",
    ),
    Rule(
        "SOLVER.ENCODER_LR_FACTOR",
        lambda cfg: not cfg.MODEL.ENCODER.PRETRAINED,
        "It is for a pretrained encoder: use SOLVER.BASE_LR",
    ),
    Rule("SOLVER.COMPILE", _is_detector, "An R-CNN's shapes vary: see SOLVER.AMP.ENABLED"),
)

SCHEDULE_RULES = (
    Rule(
        "SOLVER.STEPS SOLVER.GAMMA",
        lambda cfg: cfg.SOLVER.LR_SCHEDULER_NAME == "WarmupCosineLR",
        "Set SOLVER.LR_SCHEDULER_NAME WarmupMultiStepLR",
    ),
    Rule(
        "SOLVER.FINAL_LR_FACTOR",
        lambda cfg: cfg.SOLVER.LR_SCHEDULER_NAME != "WarmupCosineLR",
        "Set SOLVER.LR_SCHEDULER_NAME WarmupCosineLR",
    ),
    Rule(
        "SOLVER.BASE_LR_END SOLVER.RESCALE_INTERVAL",
        lambda cfg: cfg.SOLVER.FINAL_LR_FACTOR,
        "Set SOLVER.FINAL_LR_FACTOR 0.0, which takes its place",
    ),
)

ALL_RULES = (*MODEL_RULES, *LOADER_RULES, *TEST_RULES, *SOLVER_RULES, *SCHEDULE_RULES)


def default_config() -> CfgNode:
    cfg = get_cfg()
    add_connectivity_config(cfg)
    return cfg


def refuse_unused_keys(cfg: CfgNode, rules: Sequence[Rule]) -> None:
    """Raise a UserError if the user set a key that `rules` say has no effect."""
    unused = unused_keys(cfg, rules)
    users_keys = keys_set_by_user(cfg)
    if users_keys is None:
        users_keys = _guess_users_keys(cfg, unused)
    problems = [f"{key}. {advice}" for key, advice in sorted(unused.items()) if key in users_keys]
    refuse_if_any(problems, "these keys are set, and would have no effect")


def unused_keys(cfg: CfgNode, rules: Sequence[Rule] = ALL_RULES) -> dict[str, str]:
    """Each key that has no effect, whoever set it, with the advice of its first rule."""
    values = flatten(cfg)
    unused: dict[str, str] = {}
    # To switch off what is off anyway, as INPUT.CROP.ENABLED False does, asks for nothing.
    keys = [key for key, default in _default_values().items() if default or values.get(key)]
    for rule in rules:
        if rule.are_unused(cfg):
            sections = rule.keys.split()
            unused = {key: rule.advice for key in keys if is_under(key, sections)} | unused
    return unused


def _guess_users_keys(cfg: CfgNode, keys: Iterable[str]) -> set[str]:
    """For a config that `load_config` did not make: those of `keys` that no base could have set."""
    values, defaults = flatten(cfg), _default_values()
    changed = {key for key in keys if key in values and values[key] != defaults[key]}
    if _is_detector(cfg):  # it may inherit any of Detectron2's keys from upstream's files
        changed -= flatten(get_cfg()).keys()
    return {
        key
        for key in changed
        if all(shipped.get(key) != values[key] for shipped in _shipped_values())
    }


@cache
def _default_values() -> dict[str, Any]:
    return flatten(default_config())


@cache
def _shipped_values() -> list[dict[str, Any]]:
    return [flatten(get_config(name)) for name in list_configs()]
