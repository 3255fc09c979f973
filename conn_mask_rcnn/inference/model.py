"""A trained model as the predictor and the exporter see it. Only building it imports torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fvcore.common.config import CfgNode

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.zoo import find_weights
from conn_mask_rcnn.errors import UserError

if TYPE_CHECKING:
    from conn_mask_rcnn.networks.pipeline import Pipeline


@dataclass(frozen=True)
class Model:
    weights: Path
    cfg: CfgNode

    @classmethod
    def find(
        cls, name_or_file: str | Path, *, tta: bool = False, backbone: str | Path | None = None
    ) -> "Model":
        weights = find_weights(name_or_file)
        cfg = read_header(weights).cfg()
        cfg.TEST.AUG.ENABLED = tta
        if backbone:
            cfg.MODEL.ENCODER.FILE = str(backbone)
        elif not Path(cfg.MODEL.ENCODER.FILE).is_file():  # a path on the machine that trained it
            cfg.MODEL.ENCODER.FILE = ""
        return cls(weights, cfg)

    @property
    def finds_instances(self) -> bool:
        return self.cfg.MODEL.META_ARCHITECTURE != "ConnNet"

    @property
    def needs_detectron2(self) -> bool:
        from conn_mask_rcnn.networks.build import NETWORKS

        return self.cfg.MODEL.META_ARCHITECTURE not in NETWORKS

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
        from conn_mask_rcnn.networks.pipeline import Pipeline, Sizing

        check_test_augmentation(self.cfg)
        if not self.needs_detectron2:
            return Pipeline(load_network(self.weights, self.cfg), Sizing.from_config(self.cfg))
        from conn_mask_rcnn.plugin.runtime import RCNNNetwork

        return Pipeline(RCNNNetwork(self.weights), Sizing.from_config(self.cfg))
