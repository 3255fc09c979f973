"""The ways in which an image's instances can be wrong."""

import numpy as np
from pycocotools import mask as coco_mask

from conn_mask_rcnn.media.rle import Rle

MISTAKES = ("merges", "splits", "misses", "false alarms")
PROTOCOL = """\
Mistakes are among the masks and objects that have no match of IoU above 0.5, whatever their class.
A merge is a mask that covers most of two objects, and a split is an object that holds most of two
masks. A miss is any other such object, and a false alarm any other such mask."""


def count_mistakes(found: list[Rle], objects: list[Rle], crowds: list[Rle]) -> dict[str, int]:
    """The count of each of MISTAKES. A mask that lies mostly in a crowd is no false alarm."""
    # These three have a row for each mask and a column for each object.
    is_match = _overlaps(found, objects, as_share=False) > 0.5
    lies_in = _overlaps(found, objects, as_share=True) > 0.5
    covers = _overlaps(objects, found, as_share=True).T > 0.5
    is_unfound, is_stray = is_match.sum(0) == 0, is_match.sum(1) == 0
    merges = (covers.sum(1) > 1) & (covers & is_unfound).any(1)
    splits = (lies_in.sum(0) > 1) & (lies_in & is_stray[:, None]).any(0)
    misses = is_unfound & ~splits & ~covers[merges].any(0)
    in_crowd = (_overlaps(found, crowds, as_share=True) > 0.5).any(1)
    false_alarms = is_stray & ~merges & ~lies_in[:, splits].any(1) & ~in_crowd
    flags = merges, splits, misses, false_alarms
    return {kind: int(flagged.sum()) for kind, flagged in zip(MISTAKES, flags, strict=True)}


def _overlaps(rows: list[Rle], columns: list[Rle], *, as_share: bool) -> np.ndarray:
    """(R, C): the IoU, or the share of each row's mask that lies in each column's."""
    overlaps = coco_mask.iou(rows, columns, [as_share] * len(columns))
    return np.reshape(overlaps, (len(rows), len(columns)))
