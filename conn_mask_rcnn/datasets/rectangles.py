"""Boxes, upright or turned, as polygons, and telling such a polygon from an object's outline."""

import math
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from conn_mask_rcnn.media.rle import Rle

# Rounding moves the middles of a box's diagonals apart by up to this share of its shorter side.
_SKEW = 0.05


def corners_of(
    left: float, top: float, width: float, height: float, degrees: float = 0
) -> np.ndarray:
    """The (4, 2) corners of a box that is turned clockwise about its centre."""
    if not math.isfinite(degrees):
        raise ValueError(f"its rotation, {degrees}, is no angle")
    half = np.array([width, height]) / 2
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = half * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    return np.array([left, top]) + half + offsets @ [[cos, sin], [-sin, cos]]


def is_parallelogram(coordinates: Any) -> bool:
    """Whether x, y, x, y... are four corners of a box. Resizing its photo skews a turned one."""
    points = np.reshape(np.array(coordinates, float), (-1, 2))
    if len(points) == 5 and np.array_equal(points[0], points[4]):
        points = points[:4]
    if len(points) != 4:
        return False
    a, b, c, d = points
    return math.dist((a + c) / 2, (b + d) / 2) <= _SKEW * min(math.dist(a, b), math.dist(b, c))


def is_rectangle(segmentation: Any, rle: Rle) -> bool:
    """Whether a COCO segmentation, whose mask is `rle`, says no more than a box would."""
    _, _, width, height = coco_mask.toBbox(rle)
    is_one_polygon = isinstance(segmentation, list) and len(segmentation) == 1
    fills_its_box = coco_mask.area(rle) == width * height
    return bool(fills_its_box or (is_one_polygon and is_parallelogram(segmentation[0])))
