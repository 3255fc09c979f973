"""Fine-tuning that holds a ConnNet to the answers of the model that it started from."""

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn
from torch.nn import functional as F

from conn_mask_rcnn.checkpoints.zoo import has_trained_weights
from conn_mask_rcnn.connectivity.losses import soft_iou_loss
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.model import Model
from conn_mask_rcnn.networks.object_net import ObjectNet
from conn_mask_rcnn.networks.structures import Batch

# The teacher is followed on images where its IoU is above the first, and the labels where it is
# below the second. In between it has mostly chosen a part of the subject, and either may be right.
_RIGHT_IOU, _WRONG_IOU = 0.75, 0.3
_LABEL_WEIGHT = 0.1
_LOGIT_WEIGHT = 0.1
_FEATURE_WEIGHT = 0.1


class Distillation(nn.Module):
    """Gives the losses of a `Batch`, in place of the student's own."""

    def __init__(self, cfg: CfgNode, student: ObjectNet) -> None:
        super().__init__()
        if not has_trained_weights(cfg):
            raise UserError("SOLVER.DISTILL needs a trained model as MODEL.WEIGHTS, to learn from")
        model = Model.find(cfg.MODEL.WEIGHTS, backbone=cfg.MODEL.ENCODER.FILE)
        teacher = model.build_pipeline().network
        if not isinstance(teacher, ObjectNet) or teacher.encoder.strides != student.encoder.strides:
            raise UserError(f"SOLVER.DISTILL: {model.weights} is no ConnNet with the same strides")
        self.student = student
        self.teacher = teacher.to(next(student.parameters()).device)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        masks, links = batch.labels != 0, self.student.links
        with torch.no_grad():
            taught_cube, taught_levels = self.teacher.cube_and_features(batch.images)
            taught_masks = self.teacher.links.decode(taught_cube)[:, 0] > 0
            iou = 1 - soft_iou_loss(taught_masks.float(), masks.float())
            is_right, is_wrong = iou > _RIGHT_IOU, iou < _WRONG_IOU
        cube, levels = self.student.cube_and_features(batch.images)
        # Logits, since the teacher is sure of the photos that it was trained on: probabilities
        # would hide a drift that changes the answer on harder ones.
        gaps = F.smooth_l1_loss(cube.float(), taught_cube.float(), reduction="none").mean((1, 2, 3))
        drifts = [
            1 - F.cosine_similarity(ours.float(), theirs.float(), dim=1).mean((1, 2))
            for ours, theirs in zip(levels, taught_levels, strict=True)
        ]
        return {
            "loss_connectivity": _LABEL_WEIGHT * (links.loss(cube, masks) * is_wrong).mean(),
            "loss_teacher": _LOGIT_WEIGHT * (gaps * is_right).mean(),
            "loss_features": _FEATURE_WEIGHT * (torch.stack(drifts).sum(0) * is_right).mean(),
        }
