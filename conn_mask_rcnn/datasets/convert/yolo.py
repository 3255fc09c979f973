"""YOLO's text labels. A line does not say what its numbers are, so the whole set is asked."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np

from conn_mask_rcnn.datasets.coco import describing
from conn_mask_rcnn.datasets.rectangles import is_parallelogram
from conn_mask_rcnn.datasets.splits import read_lines
from conn_mask_rcnn.errors import UserError

# What a line of six numbers or more holds after its class. A shorter one is always a box.
LineKind = Literal["boxes", "oriented-boxes", "polygons", "tracked-polygons"]

# Tools round, so a share of the image may lie this far outside it.
_SLACK = 0.05
# The corners of a turned box may lie much further out.
_CORNER_SLACK = 0.5
# People draw some boxes beyond the photo, and some keypoints beside their box.
_MOST = 0.8
_SHORTEST_POLYGON = 6
# So many outlines do not all have the same number of corners by chance.
_MANY = 10


class Line(NamedTuple):
    path: Path
    number: int
    category: int
    values: np.ndarray


def read_yolo_lines(path: Path) -> list[Line]:
    lines = []
    for number, text in enumerate(read_lines(path), start=1):
        if not text.strip():
            continue
        with describing(path, f"line {number}"):
            category, *values = map(float, text.split())
            if category < 0 or not category.is_integer():
                raise ValueError(f"its class, {category:g}, is not a whole number from 0")
            if len(values) < 4:
                raise ValueError("it needs a class, and then x, y, width and height or a polygon")
            lines.append(Line(path, number, int(category), np.array(values)))
    return lines


def kind_of(lines: Sequence[Line]) -> LineKind:
    """Raises UserError where two kinds fit."""
    long = [line for line in lines if len(line.values) >= _SHORTEST_POLYGON]
    rows = [line.values for line in long]
    if not rows:
        return "boxes"
    have_four_corners = all(map(_has_four_corners, rows))
    # Rounding bends a small box, and the photo's edge cuts some off.
    if have_four_corners and np.mean([is_parallelogram(row[:8]) for row in rows]) > 0.5:
        return "oriented-boxes"
    if np.mean([_is_box(row[:4]) for row in rows]) >= _MOST:
        if all(_has_score_and_id(row) or _has_visibilities(row) for row in rows):
            return "boxes"
        if _may_hold_keypoints(rows):
            raise _ambiguous(long[0], "a box with keypoints", "boxes")
    if have_four_corners and len(rows) >= _MANY:
        raise _ambiguous(long[0], "an oriented box", "oriented-boxes")
    ids = [row[-1] for row in rows if _has_id(row)]
    if max(ids, default=0) > 1:
        return "tracked-polygons"
    if len(ids) == len(rows) and all(len(row) > _SHORTEST_POLYGON for row in rows):
        raise _ambiguous(
            long[0], "one that ends in a confidence and a track id", "tracked-polygons"
        )
    return "polygons"


def shape_of(line: Line, kind: LineKind, width: int, height: int) -> dict[str, Any]:
    """Its "bbox", and any "segmentation", as COCO writes them."""
    values = line.values
    with describing(line.path, f"line {line.number}"):
        if len(values) == 5 and not (0 <= values[4] <= 1 or values[4].is_integer()):
            raise ValueError(
                f"its last number, {values[4]:g}, is no confidence and no track id. "
                "If it is an angle, export the box as four corners"
            )
        if kind == "boxes" or len(values) < _SHORTEST_POLYGON:
            centre, sides = _in_pixels([*values[:2], *np.abs(values[2:4])], _SLACK, width, height)
            return {"bbox": [*(centre - sides / 2), *sides]}
        if kind == "oriented-boxes":
            if len(values) < 8:
                raise ValueError("an oriented box needs four corners")
            values = values[:8]
        elif len(values) % 2:  # a confidence or a track id
            values = values[:-1]
        elif kind == "tracked-polygons" and _has_id(values):
            values = values[:-2]
        points = _in_pixels(values, _CORNER_SLACK if len(values) == 8 else _SLACK, width, height)
        box = [*points.min(0), *np.ptp(points, axis=0)]
        if kind == "oriented-boxes" and not is_parallelogram(points):
            points = cv2.boxPoints(cv2.minAreaRect(points.astype(np.float32)))
        return {"segmentation": [points.ravel().tolist()], "bbox": box}


def _in_pixels(values: Any, slack: float, width: int, height: int) -> np.ndarray:
    shares = np.reshape(values, (-1, 2))
    if not np.all(np.abs(shares - 0.5) <= 0.5 + slack):
        raise ValueError("its coordinates are not shares of the photo, from 0 to 1")
    return shares * (width, height)


def _is_box(values: np.ndarray) -> bool:
    """Whether a centre and two sides make a box within the photo."""
    centre, sides = values[:2], values[2:]
    return bool(np.all((sides > 0) & (np.abs(centre - 0.5) + sides / 2 <= 0.5 + _SLACK)))


def _has_score_and_id(row: np.ndarray) -> bool:
    return len(row) == 6 and any(value.is_integer() for value in row[4:])


def _has_id(row: np.ndarray) -> bool:
    """Whether its last pair can be a confidence and a track id."""
    return len(row) % 2 == 0 and 0 < row[-2] < 1 <= row[-1] and row[-1].is_integer()


def _has_four_corners(row: np.ndarray) -> bool:
    """They may be followed by a confidence, and that by a track id."""
    return len(row) in (8, 9) or (len(row) == 10 and _has_id(row))


def _has_visibilities(row: np.ndarray) -> bool:
    """Whether a box is followed by triples that end in 0, 1 or 2."""
    return len(row) > 6 and len(row) % 3 == 1 and set(row[6::3]) <= {0, 1, 2}


def _may_hold_keypoints(rows: list[np.ndarray]) -> bool:
    """Whether all hold equally many points. Of a few lines, those must lie in their boxes too."""
    shortest, longest = min(map(len, rows)), max(map(len, rows))
    if longest - shortest > 1:
        return False
    if len(rows) >= _MANY:
        return True
    table = np.array([row[:shortest] for row in rows])
    centres, sides = table[:, None, :2], table[:, None, 2:4]
    for step in (2, 3):
        starts = np.arange(4, shortest - step + 1, step)
        if len(starts) > 2:  # the last pair may be a confidence and a track id
            starts = starts[:-1]
        points = np.stack([table[:, starts], table[:, starts + 1]], axis=2)
        is_inside = np.all(np.abs(points - centres) <= sides * (0.5 + _SLACK), axis=2)
        is_unlabelled = ~points.any(axis=2)
        if len(starts) and np.mean(is_inside | is_unlabelled) >= _MOST:
            return True
    return False


def _ambiguous(line: Line, other: str, kind: LineKind) -> UserError:
    return UserError(
        f"{line.path}: line {line.number} may be a polygon, or {other}. "
        f"Say which, with --yolo-lines polygons or --yolo-lines {kind}"
    )
