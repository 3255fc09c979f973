"""A mask as one polygon, for formats that hold neither holes nor separate parts."""

import math

import cv2
import numpy as np

# How far an edge may stray from the outline, as a share of the side of a square of the mask's area.
_TOLERANCE = 0.002


def single_polygon(mask: np.ndarray) -> np.ndarray:
    """int32 (N, 2): x and y of the corners around a bool (H, W) mask that is not empty.

    Each hole and each further part is joined to the rest by a cut of no width. N is at least 3.
    """
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    tolerance = _TOLERANCE * math.sqrt(np.count_nonzero(mask))
    polygon, *others = (
        cv2.approxPolyDP(outline, tolerance, closed=True)[:, 0]
        for outline in sorted(outlines, key=cv2.contourArea, reverse=True)
    )
    for ring in others:
        if len(ring) >= 3:
            polygon = _joined(polygon, ring)
    return np.resize(polygon, (max(3, len(polygon)), 2))


def _joined(polygon: np.ndarray, ring: np.ndarray) -> np.ndarray:
    """Leave the polygon where the ring is nearest, go once around that, and come back."""
    points = ring.astype(np.float32), polygon.astype(np.float32)
    distances, nearest = cv2.batchDistance(*points, -1, K=1)
    entry = int(distances.argmin())
    leave = int(nearest[entry, 0])
    return np.concatenate([polygon[: leave + 1], ring[entry:], ring[: entry + 1], polygon[leave:]])
