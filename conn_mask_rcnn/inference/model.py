"""A trained model as the predictor and the exporter see it. Only building it imports torch."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fvcore.common.config import CfgNode

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.zoo import find_weights, is_foreign
from conn_mask_rcnn.config.kinds import Kind, kind_of
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.pretrained import pretrained_file
from conn_mask_rcnn.ownership import digest_of

if TYPE_CHECKING:
    from conn_mask_rcnn.networks.pipeline import Pipeline


@dataclass(frozen=True)
class Model:
    weights: Path
    cfg: CfgNode

    @classmethod
    def find(
        cls,
        name_or_file: str | Path,
        *,
        tta: bool = False,
        backbone: str | Path | None = None,
        config_file: str | Path | None = None,
    ) -> "Model":
        """`config_file` is for a checkpoint of Detectron2's own trainer."""
        weights = find_weights(name_or_file)
        if is_foreign(weights):
            from conn_mask_rcnn.plugin.checkpoint_import import import_checkpoint

            weights = import_checkpoint(weights, config_file, backbone)
        elif config_file:
            raise UserError(f"{weights} carries its own config: leave out --config-file")
        header = read_header(weights)
        cfg = header.cfg()
        cfg.TEST.AUG.ENABLED = tta
        cfg.MODEL.CONNECTIVITY.EXTRA_LOSSES = ()  # so that their module need not be imported
        if backbone:
            cfg.MODEL.ENCODER.FILE = str(backbone)
            if header.encoder_fingerprint:  # now, as a cached export would never open it
                header.check_backbone(weights, pretrained_file(cfg.MODEL.ENCODER))
        return cls(weights, cfg)

    @cached_property
    def digest(self) -> str:
        return digest_of(self.weights)

    @property
    def label(self) -> str:
        """Tells it from other models, in a few words."""
        label = f"{self.weights.stem} ({self.digest[:8]})"
        return f"{label} with TTA" if self.cfg.TEST.AUG.ENABLED else label

    @property
    def kind(self) -> Kind:
        return kind_of(self.cfg)

    @property
    def class_names(self) -> tuple[str, ...]:
        """A class whose name the file does not hold is called by its position."""
        if not self.kind.has_classes:
            return ("salient",)
        names, count = self.cfg.DATASETS.CLASS_NAMES, self.cfg.MODEL.ROI_HEADS.NUM_CLASSES
        return (*names, *map(str, range(len(names), count)))

    def coco_category(self, position: int) -> dict[str, int | str]:
        """What a COCO result says about a class. Its id is that of the training set."""
        names, ids = self.cfg.DATASETS.CLASS_NAMES, self.cfg.DATASETS.CLASS_IDS
        if not self.kind.has_classes:
            return {"category_id": 1}
        if position < len(names):
            return {"category_id": ids[position], "category_name": names[position]}
        return {"category_id": position + 1, "category_position": position}

    def thresholds(self, mask: float, score: float | None) -> tuple[float, float]:
        """The two, checked, with the model's own score threshold in place of None."""
        score = self.cfg.MODEL.INSTANCES.SCORE_THRESHOLD if score is None else score
        for name, threshold in (("mask", mask), ("score", score)):
            if not 0 <= threshold <= 1:
                raise UserError(f"the {name} threshold is {threshold}: thresholds go from 0 to 1")
        return mask, score

    def build_pipeline(self) -> "Pipeline":
        """The network with its pre- and post-processing, in PyTorch on the CPU."""
        from conn_mask_rcnn.checkpoints.weights import load_network
        from conn_mask_rcnn.networks.build import check_test_augmentation
        from conn_mask_rcnn.networks.pipeline import Pipeline

        check_test_augmentation(self.cfg)
        if self.kind.is_standalone:
            return Pipeline.from_config(self.cfg, load_network(self.weights, self.cfg))
        from conn_mask_rcnn.plugin.runtime import load_pipeline

        return load_pipeline(self.weights, self.cfg)
