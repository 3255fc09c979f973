"""A checkpoint of Detectron2's own trainer, as one of our files, for `predict` and `export`."""

from pathlib import Path

from conn_mask_rcnn.checkpoints.header import Header
from conn_mask_rcnn.checkpoints.run_folder import config_beside
from conn_mask_rcnn.checkpoints.weights import encoder_fingerprint, stored_state, write_weights
from conn_mask_rcnn.config import config_to_values
from conn_mask_rcnn.plugin.configuration import load_config
from conn_mask_rcnn.plugin.initialization import initialize_model
from conn_mask_rcnn.plugin.paths import scratch_folder


def import_checkpoint(
    checkpoint: Path, config_file: str | Path | None, backbone: str | Path | None
) -> Path:
    """Convert a .pth or .pkl file into one that lasts as long as the process."""
    overrides = ["MODEL.WEIGHTS", str(checkpoint), "MODEL.DEVICE", "cpu"]
    if backbone:
        overrides += ["MODEL.ENCODER.FILE", str(backbone)]
    if not config_file:  # one that came with the checkpoint cannot vouch for it
        overrides += ["MODEL.ALLOW_PICKLE", "False"]
    cfg = load_config(config_file or config_beside(checkpoint), overrides)
    header = Header(config_to_values(cfg), list(cfg.DATASETS.TRAIN), encoder_fingerprint(cfg))
    state = stored_state(initialize_model(cfg, strict=True), whole=not header.encoder_fingerprint)
    path = scratch_folder() / f"{checkpoint.stem}.safetensors"
    write_weights(path, state, header)
    return path
