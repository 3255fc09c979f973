"""Dividing one true mask among the objects that a detector and a segmenter find in it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from conn_mask_rcnn.datasets.convert.answers import Corners, Detection
from conn_mask_rcnn.media.masks import split_components
from conn_mask_rcnn.media.owners import enlarge_owners, grow_owners

# COCO's classes that are part of whoever wears, holds or contains them, where they touch.
_BELONGINGS = frozenset(
    {"tie", "backpack", "handbag", "umbrella", "cell phone", "remote", "keyboard", "book"}
    | {"frisbee", "skis", "snowboard", "skateboard", "surfboard", "sports ball", "kite"}
    | {"baseball bat", "baseball glove", "tennis racket", "toothbrush", "scissors", "hair drier"}
    | {"fork", "knife", "spoon", "clock"}
)
# A person holds or sits on these at times, and at times only stands near.
_HANDHELD = frozenset(
    {"bottle", "wine glass", "cup", "bowl", "teddy bear", "laptop", "suitcase", "vase"}
    | {"banana", "apple", "sandwich", "orange", "hot dog", "pizza", "donut", "cake", "chair"}
)
# The models see no more than this, so a larger mask is divided at this long side.
_WORKING_SIDE = 640
# The detector's score that makes an object, and a lower one that only casts doubt.
_SURE_SCORE, _DOUBT_SCORE = 0.7, 0.5
# Shares of the photo, and of the mask, below which nothing is an instance.
_MIN_PHOTO_SHARE, _MIN_MASK_SHARE = 0.001, 0.025
# An object's outline lies this far inside the true mask, and this far outside better ones.
_MIN_INSIDE, _MIN_OWN = 0.7, 0.4
# Objects that touch must explain this much of their part of the mask.
_MIN_EXPLAINED = 0.7
# Parts that lie within this share of the smaller's size may be one thing behind a branch.
_NARROW_GAP = 0.15
_TOUCHING = 3  # pixels

# For each box, the bool (H, W) mask of what is in it.
Outliner = Callable[[Sequence[Corners]], Iterable[np.ndarray]]


class Division(NamedTuple):
    owners: np.ndarray  # uint8 (H, W): 0 outside the mask, and 1 to N inside it
    is_doubtful: bool


class _Object(NamedTuple):
    detection: Detection
    mask: np.ndarray  # bool (H, W), inside the true mask


def divide_mask(mask: np.ndarray, detections: list[Detection], outline: Outliner) -> Division:
    """Give each pixel of a bool (H, W) mask that is not empty to one instance."""
    small = _shrunk(mask)
    min_share = max(_MIN_PHOTO_SHARE, _MIN_MASK_SHARE * float(small.mean()))
    parts, smallest = split_components(small, min_share), min_share * small.size
    boxes = [d for d in detections if d.score >= _DOUBT_SCORE and _holds(d, mask, min_share)]
    if len(boxes) < 2 and len(parts) < 2:
        return Division(mask.astype(np.uint8), is_doubtful=False)
    objects = []
    outlines = map(_shrunk, outline([box.corners for box in boxes]))
    for box, found in zip(boxes, outlines, strict=True):
        if _area(found & small) >= max(smallest, _MIN_INSIDE * _area(found)):
            corners = np.multiply(box.corners, len(small) / len(mask))
            objects.append(_Object(box._replace(corners=tuple(corners)), found & small))
    sure = [each for each in objects if each.detection.score >= _SURE_SCORE]
    owners, is_doubtful = _share_out(small, parts, _distinct(sure, smallest))
    second_opinion = _share_out(small, parts, _distinct(objects, smallest)).owners
    is_doubtful |= bool(second_opinion.max() != owners.max())
    return Division(enlarge_owners(owners, mask), is_doubtful)


def _shrunk(mask: np.ndarray) -> np.ndarray:
    """bool (H, W) within the working size, with its thin lines."""
    scale = min(1.0, _WORKING_SIDE / max(mask.shape))
    size = [max(1, round(side * scale)) for side in mask.shape[::-1]]
    return cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0


def _holds(detection: Detection, mask: np.ndarray, min_share: float) -> bool:
    """Whether enough of the box is salient to be worth an outline."""
    x0, y0, x1, y1 = map(int, detection.corners)
    inside = mask[y0:y1, x0:x1]
    return _area(inside) >= max(min_share * mask.size, 0.1 * inside.size)


def _distinct(objects: list[_Object], smallest: float) -> list[_Object]:
    """Without second boxes of one object, and without what belongs to another."""
    kept: list[_Object] = []
    for new in sorted(objects, key=lambda each: -each.detection.score):
        free = new.mask.copy()
        for better in kept:
            free &= ~better.mask
        is_new = _area(free) >= max(smallest, _MIN_OWN * _area(new.mask))
        if is_new and not any(_belongs_to(new, other) for other in objects if other is not new):
            kept.append(new)
    return kept


def _belongs_to(thing: _Object, holder: _Object) -> bool:
    name, holders_name = thing.detection.class_name, holder.detection.class_name
    if holders_name == "person":
        can_belong = name in _BELONGINGS or name in _HANDHELD
    else:
        is_small = 2 * _area(thing.mask) < _area(holder.mask)
        can_belong = name in _BELONGINGS and holders_name not in _BELONGINGS and is_small
    return can_belong and _gap(thing.mask, holder.mask) < _TOUCHING


def _share_out(mask: np.ndarray, parts: list[np.ndarray], objects: list[_Object]) -> Division:
    """The smaller object takes contested pixels, and a part that none has is a new instance."""
    owners = np.zeros(mask.shape, np.uint8)
    by_size = sorted(objects, key=lambda each: -_area(each.mask))
    for number, each in enumerate(by_size, start=1):
        owners[each.mask] = number
    is_doubtful, count = False, len(objects)
    for part in parts:
        explained = _area(owners[part]) / _area(part)
        if explained < 0.1:
            count += 1
            owners[part] = count
            is_doubtful |= any(_lies_in(part, each.detection.corners) for each in objects)
        elif explained < _MIN_EXPLAINED and len(np.unique(owners[part])) > 2:
            is_doubtful = True
    if not owners.any():
        return Division(mask.astype(np.uint8), is_doubtful)
    owners = grow_owners(owners, mask) * mask
    numbers = np.unique(owners[mask])
    instances = [(number > len(objects), owners == number) for number in numbers]
    for (_, first), (is_undetected, second) in combinations(instances, 2):
        size = min(_area(first), _area(second)) ** 0.5
        is_doubtful |= is_undetected and _gap(first, second) < _NARROW_GAP * size
    renumbered = (np.searchsorted(numbers, owners) + 1).astype(np.uint8)
    return Division(renumbered * mask, bool(is_doubtful))


def _lies_in(part: np.ndarray, corners: Corners) -> bool:
    x0, y0, x1, y1 = map(int, corners)
    return 2 * _area(part[y0:y1, x0:x1]) > _area(part)


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    """The pixels between two bool (H, W) masks that are not empty."""
    return float(cv2.distanceTransform((~first).view(np.uint8), cv2.DIST_L2, 3)[second].min())


def _area(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))
