"""Points and a box, answered from the maps that the model has already made."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference.maps import Maps

Point = Sequence[float]  # x, y
Box = Sequence[float]  # x0, y0, x1, y1

# An instance is in a box, or is the object of a cell, if this much of it lies there.
_MOSTLY = 0.7
# A box names found instances, unless another object fits it better by this much IoU.
_FOUND_BONUS = 0.1
# How far, in logits for the photo's whole side, nearness counts between a point and a not-point.
_NEARNESS = 40.0


class Chosen(NamedTuple):
    """One object that was asked for."""

    mask: np.ndarray  # bool (h, w), the size of the maps
    label: int  # what the maps' owners call it, or 0 if the model did not find it
    is_whole: bool = True  # it is that instance as it was found


def choose(
    maps: Maps,
    size: tuple[int, int],
    labels: Sequence[int],
    points: Sequence[Point],
    not_points: Sequence[Point],
    box: Box | None,
) -> list[Chosen]:
    """The instances of `labels` and the objects of `box` and `points`, less those of `not_points`.

    The places are in pixels of a photo of the (width, height) `size`. No two objects overlap.
    """
    scene = _Scene(maps, size)
    chosen = [each for each in scene.instances() if each.label in labels]
    for each in scene.in_box(box) if box is not None else []:
        chosen = _with(chosen, each)
    for point in points:
        if not any(each.mask[scene.pixel(point)] for each in chosen):
            chosen = _with(chosen, scene.at(point))
    for point in not_points:
        chosen = [scene.without(each, point, points, box) for each in chosen]
    return [each for each in chosen if each.mask.any()]


def as_maps(chosen: list[Chosen], found: Maps) -> Maps:
    """The maps of a model that had found just these objects, with what `found` says of each."""
    assert found.scores is not None

    def taken(values: np.ndarray | None, unknown: int) -> np.ndarray:
        assert values is not None
        return np.array([values[c.label - 1] if c.label else unknown for c in chosen], values.dtype)

    chosen = sorted(chosen, key=lambda each: each.label or 256)
    owners = np.zeros(found.saliency.shape, np.uint8)
    for number, each in enumerate(chosen, start=1):
        owners[each.mask] = number
    return found._replace(
        saliency=(owners > 0).astype(np.float32),
        owners=owners,
        scores=taken(found.scores, 0),
        classes=None if found.classes is None else taken(found.classes, 0),
        ids=None if found.ids is None else taken(found.ids, -1),
    )


def _with(chosen: list[Chosen], new: Chosen) -> list[Chosen]:
    """`new` takes the place of a part of itself, and leaves other objects their pixels."""
    others = [each for each in chosen if not (new.label and each.label == new.label)]
    for each in others:
        if (new.mask & each.mask).any():
            new = Chosen(new.mask & ~each.mask, new.label, is_whole=False)
    return [*others, new]


class _Scene:
    def __init__(self, maps: Maps, size: tuple[int, int]) -> None:
        assert maps.owners is not None
        self._maps, self._owners, self._size = maps, maps.owners, size

    def pixel(self, point: Point) -> tuple[int, int]:
        """The row and the column in the maps."""
        (width, height), (rows, columns) = self._size, self._owners.shape
        if np.shape(point) != (2,) or not (0 <= point[0] < width and 0 <= point[1] < height):
            raise UserError(f"the point {_text(point)} is not in the photo of {width} x {height}")
        return int(point[1] * rows / height), int(point[0] * columns / width)

    def instances(self) -> list[Chosen]:
        return [Chosen(self._owners == n, int(n)) for n in np.unique(self._owners) if n]

    def at(self, point: Point) -> Chosen:
        pixel = self.pixel(point)
        if label := int(self._owners[pixel]):
            return Chosen(self._owners == label, label)
        if self._maps.rows is None:
            raise UserError(f"no instance lies at {_text(point)}, and this model outlines no other")
        return self._object(self._cell(pixel), pixel)

    def in_box(self, box: Box) -> list[Chosen]:
        """The found instances that lie in the box, or else the object that fits it best."""
        inside = self._inside(box)
        found = [
            each for each in self.instances() if _share(each.mask, inside) >= _MOSTLY
        ] or sorted(self.instances(), key=lambda each: -_fit(each.mask & inside, inside))[:1]
        fit = _fit(np.any([each.mask for each in found], 0) & inside, inside) if found else 0.0
        if self._maps.rows is not None:
            other = self._object(self._best_cell(inside))
            if not fit or _fit(other.mask, inside) > fit + _FOUND_BONUS:
                found = [other]
        # A box that is drawn by hand cuts a little off at times, which is not meant.
        return [
            each
            if _share(each.mask, inside) > 0.95
            else Chosen(each.mask & inside, each.label, False)
            for each in found
        ]

    def without(
        self, chosen: Chosen, not_point: Point, points: Sequence[Point], box: Box | None
    ) -> Chosen:
        """All of it goes, unless a point holds it too: then the not-point's side of it goes."""
        pixel = self.pixel(not_point)
        if not chosen.mask[pixel]:
            return chosen
        held = [self.pixel(point) for point in points if chosen.mask[self.pixel(point)]]
        if not held and box is not None:
            row, column = np.argwhere(self._inside(box)).mean(0).astype(int)
            held = [(row, column)] if chosen.mask[row, column] else []
        kept = np.zeros_like(chosen.mask)
        for each in held:
            kept |= self._pull(each) > self._pull(pixel)
        return Chosen(chosen.mask & kept, chosen.label, is_whole=False)

    def _object(self, cell: int, pixel: tuple[int, int] | None = None) -> Chosen:
        """A cell's object. It takes in the found instances that it covers, and leaves the rest."""
        logits = self._logits(cell)
        # Where the network doubts the very pixel that was named, its surroundings still count.
        mask = logits > (0 if pixel is None else min(0, logits[pixel] - 1))
        label = 0
        for each in self.instances():
            if _share(each.mask, mask) >= _MOSTLY:
                mask, label = mask | each.mask, label or each.label
            else:
                mask &= ~each.mask
        return Chosen(mask, label, is_whole=False)

    def _logits(self, cell: int) -> np.ndarray:
        """float32 (h, w), as the network's `object_logits` gives them."""
        rows, kernels, pixels = self._maps.rows, self._maps.kernels, self._maps.pixels
        assert rows is not None and kernels is not None and pixels is not None
        detail = np.tensordot(kernels[cell].astype(np.float32), pixels.astype(np.float32), 1)
        logits = detail + cv2.resize(rows[cell].astype(np.float32), detail.shape[::-1])
        return cv2.resize(logits, self._owners.shape[::-1])

    def _pull(self, pixel: tuple[int, int]) -> np.ndarray:
        """float (h, w): how strongly each pixel is tied to this one, by links and by nearness."""
        rows, columns = np.ogrid[: self._owners.shape[0], : self._owners.shape[1]]
        distance = np.hypot(rows - pixel[0], columns - pixel[1]) / max(self._owners.shape)
        links = 0 if self._maps.rows is None else self._logits(self._cell(pixel))
        return links - _NEARNESS * distance

    def _cell(self, pixel: tuple[int, int]) -> int:
        assert self._maps.rows is not None
        grid = self._maps.rows.shape[1:]
        row, column = np.multiply(pixel, grid) // self._owners.shape
        return int(row * grid[1] + column)

    def _best_cell(self, inside: np.ndarray) -> int:
        """Of the cells in a box, the one whose row of links has most nearly that box."""
        assert self._maps.rows is not None
        linked = self._maps.rows > 0
        cells = cv2.resize(
            inside.astype(np.float32), linked.shape[:0:-1], None, 0, 0, cv2.INTER_AREA
        )
        box = cells >= min(0.5, cells.max())
        return int(max(np.flatnonzero(box), key=lambda cell: _fit(linked[cell], box)))

    def _inside(self, box: Box) -> np.ndarray:
        """bool (h, w)."""
        inside = np.zeros(self._owners.shape, bool)
        if np.shape(box) == (4,) and np.isfinite(box).all() and box[0] < box[2] and box[1] < box[3]:
            scale = np.divide(inside.shape[::-1], self._size)
            left, top = np.floor(np.multiply(box[:2], scale)).clip(0).astype(int)
            right, bottom = np.ceil(np.multiply(box[2:], scale)).clip(0).astype(int)
            inside[top:bottom, left:right] = True
        if not inside.any():
            width, height = self._size
            raise UserError(
                f"the box {_text(box)} is no x0,y0,x1,y1 in a photo of {width} x {height}"
            )
        return inside


def _share(mask: np.ndarray, other: np.ndarray) -> float:
    """How much of `mask` lies in `other`."""
    return int(np.count_nonzero(mask & other)) / max(1, int(np.count_nonzero(mask)))


def _fit(mask: np.ndarray, box: np.ndarray) -> float:
    """The IoU of the rectangle around a bool (h, w) mask with a box of that form."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    shared = np.count_nonzero(box[y : y + height, x : x + width])
    return shared / (width * height + np.count_nonzero(box) - shared)


def _text(numbers: Sequence[float]) -> str:
    return ",".join(f"{number:g}" for number in np.ravel(numbers))
