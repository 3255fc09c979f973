"""Whole configs: Detectron2's keys and the project's, ready for the tools of either."""

from collections.abc import Sequence
from pathlib import Path

from detectron2.config import CfgNode

from conn_mask_rcnn.checkpoints.header import Header
from conn_mask_rcnn.checkpoints.zoo import IMAGENET_PREFIX, has_trained_weights
from conn_mask_rcnn.config import config_to_values, kind_of, merge_file, merge_overrides
from conn_mask_rcnn.config.values import set_key
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.devices import choose_device
from conn_mask_rcnn.parallel import MAX_THREADS, core_count
from conn_mask_rcnn.plugin.catalog import is_available, register_datasets
from conn_mask_rcnn.plugin.unused_keys import TIMM_BACKBONE, default_config, reset_unused_keys
from conn_mask_rcnn.registries import config_adders

# The shipped configs leave these keys of Detectron2 off, as its own trainer could not run what
# they mean here. A user who sets one gets it alone: the project's key for the same job goes off.
_STAND_INS = {
    "SOLVER.AMP.ENABLED": ("SOLVER.BFLOAT16", False),
    "SOLVER.CLIP_GRADIENTS.ENABLED": ("SOLVER.MAX_GRAD_NORM", 0.0),
}
_TORCHVISION_RESNET = "resnet{}.tv_in1k"


def load_config(file_or_name: str | Path, overrides: Sequence[str] = ()) -> CfgNode:
    """A YAML file or a shipped config's name, with KEY VALUE overrides. It runs no code."""
    cfg = _defaults()
    merged = merge_file(cfg, file_or_name)
    if merged.is_migrated:
        reset_unused_keys(cfg)
    return _finish(cfg, merged.users_keys, overrides)


def restore_config(header: Header, overrides: Sequence[str] = ()) -> CfgNode:
    """The config that a weights file carries, whichever version of Detectron2 wrote it."""
    cfg = _defaults()
    cfg.set_new_allowed(True)
    cfg.merge_from_other_cfg(CfgNode(config_to_values(header.cfg())))
    cfg.set_new_allowed(False)
    cfg.MODEL.ALLOW_PICKLE = False  # that is for the user to say, and not for a file
    # These served the run that wrote it. The next would stop early, or ignore its own labels.
    cfg.SOLVER.STOP_ITER, cfg.SOLVER.DISTILL = 0, False
    reset_unused_keys(cfg)
    return _finish(cfg, set(), overrides)


def settle_config(cfg: CfgNode) -> CfgNode:
    """A copy with a real device, in which an R-CNN's start follows from MODEL.ENCODER."""
    cfg = cfg.clone()
    cfg.defrost()
    model, encoder = cfg.MODEL, cfg.MODEL.ENCODER
    model.DEVICE = choose_device(model.DEVICE) if model.DEVICE == "auto" else model.DEVICE
    has_resnet = not kind_of(cfg).is_network and model.BACKBONE.NAME != TIMM_BACKBONE
    if not has_trained_weights(cfg):
        is_named = has_resnet and encoder.PRETRAINED
        if is_named and not encoder.FILE and _TORCHVISION_RESNET.format(50) == encoder.NAME:
            encoder.NAME = _TORCHVISION_RESNET.format(model.RESNETS.DEPTH)
        model.WEIGHTS = IMAGENET_PREFIX + (encoder.FILE or encoder.NAME) if is_named else ""
    if has_resnet and not encoder.PRETRAINED:  # frozen layers would stay random
        model.BACKBONE.FREEZE_AT = 0
        model.RESNETS.NORM = "BN" if model.RESNETS.NORM == "FrozenBN" else model.RESNETS.NORM
    return cfg


def _defaults() -> CfgNode:
    cfg = default_config()
    for add_keys in config_adders:
        add_keys(cfg)
    cfg.MODEL.DEVICE = "auto"
    return cfg


def _finish(cfg: CfgNode, users_keys: set[str], overrides: Sequence[str]) -> CfgNode:
    """Apply the overrides, and let what the user set outweigh what only came with a config."""
    merge_overrides(cfg, overrides)
    overridden = set(overrides[::2])
    for layer in (users_keys, overridden):
        for key, (stand_in, off) in _STAND_INS.items():
            if key in layer and stand_in not in layer | overridden:
                set_key(cfg, stand_in, off)
    users_keys = users_keys | overridden
    heads = cfg.MODEL.ROI_HEADS.NAME, cfg.MODEL.ROI_MASK_HEAD.NAME
    if (
        heads == ("ConnROIHeads", "MaskRCNNConvUpsampleHead")
        and "MODEL.ROI_MASK_HEAD.NAME" in overridden
    ):
        raise UserError("for the stock mask head, set MODEL.ROI_HEADS.NAME SalientROIHeads")
    register_datasets([*cfg.DATASETS.TRAIN, *cfg.DATASETS.VAL, *cfg.DATASETS.TEST])
    if "DATASETS.TRAIN" in users_keys:
        _drop_inherited_data(cfg.DATASETS, users_keys)
    cfg = settle_config(cfg)
    if cfg.DATALOADER.BATCHED and "DATALOADER.NUM_WORKERS" not in users_keys:
        # Threads cannot feed a GPU, as decoding masks holds the GIL. A CPU has no cores to spare.
        cfg.DATALOADER.NUM_WORKERS = (
            0 if cfg.MODEL.DEVICE == "cpu" else min(core_count(), MAX_THREADS)
        )
    return cfg


def _drop_inherited_data(datasets: CfgNode, users_keys: set[str]) -> None:
    """Whoever names other training data need not have the sets that came with the config's own."""
    for role in ("VAL", "TEST"):
        if f"DATASETS.{role}" not in users_keys:
            datasets[role] = tuple(filter(is_available, datasets[role]))
    if "DATASETS.TRAIN_SHARES" not in users_keys and len(datasets.TRAIN_SHARES) != len(
        datasets.TRAIN
    ):
        datasets.TRAIN_SHARES = ()
