"""Pixel connectivity (Kampffmeyer et al., ConnNet) as batched tensor code for any device."""

from conn_mask_rcnn.connectivity.cubes import (
    agreement,
    cube_to_logits,
    cube_to_map,
    cube_to_mask,
    flip_cube,
    mask_to_cube,
)
from conn_mask_rcnn.connectivity.losses import connectivity_loss, soft_iou_loss
from conn_mask_rcnn.connectivity.neighborhoods import N4, N8, N12, SEG, Neighborhood

__all__ = [
    "N4",
    "N8",
    "N12",
    "SEG",
    "Neighborhood",
    "agreement",
    "connectivity_loss",
    "cube_to_logits",
    "cube_to_map",
    "cube_to_mask",
    "flip_cube",
    "mask_to_cube",
    "soft_iou_loss",
]
