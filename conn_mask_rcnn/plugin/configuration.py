"""Whole configs: Detectron2's keys and the project's, ready for the tools of either."""

from collections.abc import Sequence
from pathlib import Path

from detectron2.config import CfgNode

from conn_mask_rcnn.checkpoints.header import Header
from conn_mask_rcnn.checkpoints.zoo import IMAGENET_PREFIX
from conn_mask_rcnn.config import config_to_values, kind_of, merge_file, merge_overrides
from conn_mask_rcnn.config.origins import keys_changed_since_loading, record_origins
from conn_mask_rcnn.config.values import set_key
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.devices import choose_device
from conn_mask_rcnn.parallel import MAX_THREADS, core_count
from conn_mask_rcnn.plugin.catalog import is_available, register_datasets
from conn_mask_rcnn.plugin.foreign_weights import imagenet_source
from conn_mask_rcnn.plugin.unused_keys import default_config, has_resnet, unused_keys
from conn_mask_rcnn.registries import config_adders

# The shipped configs leave these keys of Detectron2 off, as its own trainer could not run what
# they mean here. A user who sets one gets it alone: the project's key for the same job goes off.
_STAND_INS = {
    "SOLVER.AMP.ENABLED": ("SOLVER.BFLOAT16", False),
    "SOLVER.CLIP_GRADIENTS.ENABLED": ("SOLVER.MAX_GRAD_NORM", 0.0),
}
_TORCHVISION_RESNET = "resnet{}.tv_in1k"


def load_config(file_or_name: str | Path, overrides: Sequence[str] = ()) -> CfgNode:
    """Read a config without running any code, and choose a real device for it.

    Args:
        file_or_name: a YAML file, or the name of a shipped one such as "zoo/objects".
        overrides: KEY VALUE pairs in one flat list, as on the command line.
    """
    cfg = _defaults()
    merged = merge_file(cfg, file_or_name)
    _switch_off_stand_ins(cfg, merged.users_keys)
    _follow_users_keys(cfg, merged.users_keys)
    # A file is judged as it stands. It is not at fault if an override takes the effect off a key.
    unused_in_file = merged.own_keys & unused_keys(cfg).keys()
    cfg = _apply_overrides(cfg, overrides, merged.users_keys)
    record_origins(cfg, [*unused_in_file, *overrides[::2]])
    return cfg


def restore_config(header: Header, overrides: Sequence[str] = ()) -> CfgNode:
    """The config that a weights file carries, whichever version of Detectron2 wrote it."""
    cfg = _defaults()
    cfg.set_new_allowed(True)
    cfg.merge_from_other_cfg(CfgNode(config_to_values(header.cfg())))
    cfg.set_new_allowed(False)
    cfg.MODEL.ALLOW_PICKLE = False  # that is for the user to say, and not for a file
    # These served the run that wrote it. The next would stop early, or ignore its own labels.
    cfg.SOLVER.STOP_ITER, cfg.SOLVER.DISTILL = 0, False
    cfg = _apply_overrides(cfg, overrides, files_keys=set())
    record_origins(cfg, overrides[::2])
    return cfg


def settle_config(cfg: CfgNode) -> CfgNode:
    """A copy with a real device, in which an R-CNN's ImageNet weights follow MODEL.ENCODER."""
    cfg = cfg.clone()
    cfg.defrost()
    _follow_users_keys(cfg, keys_changed_since_loading(cfg))
    model, encoder = cfg.MODEL, cfg.MODEL.ENCODER
    if model.DEVICE == "auto":
        model.DEVICE = choose_device(model.DEVICE)
    if model.WEIGHTS.startswith(IMAGENET_PREFIX):
        model.WEIGHTS = ""
        if has_resnet(cfg) and encoder.PRETRAINED:
            if not encoder.FILE and _TORCHVISION_RESNET.format(50) == encoder.NAME:
                encoder.NAME = _TORCHVISION_RESNET.format(model.RESNETS.DEPTH)
            model.WEIGHTS = IMAGENET_PREFIX + (encoder.FILE or encoder.NAME)
    if has_resnet(cfg) and not encoder.PRETRAINED:  # frozen layers would stay random
        model.BACKBONE.FREEZE_AT = 0
        if model.RESNETS.NORM == "FrozenBN":
            model.RESNETS.NORM = "BN"
    return cfg


def _defaults() -> CfgNode:
    cfg = default_config()
    for add_keys in config_adders:
        add_keys(cfg)
    cfg.MODEL.DEVICE = "auto"
    return cfg


def _apply_overrides(cfg: CfgNode, overrides: Sequence[str], files_keys: set[str]) -> CfgNode:
    """A settled copy. `files_keys` are those that the user's files have set before."""
    merge_overrides(cfg, overrides)
    overridden = set(overrides[::2])
    _switch_off_stand_ins(cfg, overridden)
    _follow_users_keys(cfg, overridden)
    heads = cfg.MODEL.ROI_HEADS.NAME, cfg.MODEL.ROI_MASK_HEAD.NAME
    if (
        heads == ("ConnROIHeads", "MaskRCNNConvUpsampleHead")
        and "MODEL.ROI_MASK_HEAD.NAME" in overridden
    ):
        raise UserError("for the stock mask head, set MODEL.ROI_HEADS.NAME SalientROIHeads")
    register_datasets([*cfg.DATASETS.TRAIN, *cfg.DATASETS.VAL, *cfg.DATASETS.TEST])
    users_keys = files_keys | overridden
    if "DATASETS.TRAIN" in users_keys:
        _drop_inherited_data(cfg.DATASETS, users_keys)
    cfg = settle_config(cfg)
    if cfg.DATALOADER.BATCHED and "DATALOADER.NUM_WORKERS" not in users_keys:
        # Threads cannot feed a GPU, as decoding masks holds the GIL. A CPU has no cores to spare.
        cfg.DATALOADER.NUM_WORKERS = (
            0 if cfg.MODEL.DEVICE == "cpu" else min(core_count(), MAX_THREADS)
        )
    return cfg


def _switch_off_stand_ins(cfg: CfgNode, users_keys: set[str]) -> None:
    for key, (stand_in, off) in _STAND_INS.items():
        if key in users_keys and stand_in not in users_keys:
            set_key(cfg, stand_in, off)


def _follow_users_keys(cfg: CfgNode, users_keys: set[str]) -> None:
    """Keep the project's keys from overruling one of Detectron2's that the user set."""
    model = cfg.MODEL
    if (
        "MODEL.ROI_HEADS.SCORE_THRESH_TEST" in users_keys
        and "MODEL.INSTANCES.SCORE_THRESHOLD" not in users_keys
        and not kind_of(cfg).is_network
    ):
        asked = model.ROI_HEADS.SCORE_THRESH_TEST
        model.INSTANCES.SCORE_THRESHOLD = min(model.INSTANCES.SCORE_THRESHOLD, asked)
    if (
        "MODEL.WEIGHTS" in users_keys
        and users_keys.isdisjoint(["MODEL.ENCODER.NAME", "MODEL.ENCODER.FILE"])
        and model.WEIGHTS.startswith(IMAGENET_PREFIX)
        and has_resnet(cfg)
    ):
        model.ENCODER.update(imagenet_source(model.WEIGHTS))


def _drop_inherited_data(datasets: CfgNode, users_keys: set[str]) -> None:
    """Whoever names other training data need not have the sets that came with the config's own."""
    for role in ("VAL", "TEST"):
        if f"DATASETS.{role}" not in users_keys:
            datasets[role] = tuple(filter(is_available, datasets[role]))
    if "DATASETS.GROUPING_ONLY" not in users_keys:
        datasets.GROUPING_ONLY = tuple(n for n in datasets.GROUPING_ONLY if n in datasets.TRAIN)
    shares_fit = len(datasets.TRAIN_SHARES) == len(datasets.TRAIN)
    if "DATASETS.TRAIN_SHARES" not in users_keys and not shares_fit:
        datasets.TRAIN_SHARES = ()
