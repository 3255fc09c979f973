"""COCO's run-length encoding, which keeps holes and thin lines exactly."""

from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_mask

Rle = dict[str, Any]

MAX_OUTLINE = 5_000_000


def encode_mask(mask: np.ndarray) -> Rle:
    """Encode bool (H, W) as compressed RLE that is ready for JSON."""
    # pycocotools wants column order, and OpenCV transposes several times faster than NumPy.
    columns = cv2.transpose(np.ascontiguousarray(mask, dtype=bool).view(np.uint8))
    return _with_text_counts(coco_mask.encode(columns.T))


def decode_mask(rle: Rle) -> np.ndarray:
    """Decode compressed RLE to C-contiguous bool (H, W)."""
    return cv2.transpose(coco_mask.decode(rle).T).view(bool)


def to_rle(segmentation: Any, height: int, width: int) -> Rle:
    """Turn any COCO segmentation (polygons, plain or compressed RLE) into compressed RLE.

    Raises ValueError where it does not describe a `height` x `width` mask: pycocotools would
    read past its buffers or never return.
    """
    if isinstance(segmentation, list):
        return _rasterise(segmentation, height, width)
    if not isinstance(segmentation, dict):
        raise ValueError("its segmentation is neither polygons nor RLE")
    size, counts = [int(side) for side in segmentation["size"]], segmentation["counts"]
    if size != [height, width]:
        raise ValueError(f"its mask is {size[-1]} x {size[0]}, but its image is {width} x {height}")
    runs = _run_lengths(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if runs.sum() != height * width or runs.min() < 0:
        raise ValueError(f"its RLE counts do not add up to {width} x {height} pixels")
    if isinstance(counts, str):
        return {"size": size, "counts": counts}
    plain = {"size": size, "counts": runs.tolist()}
    return _with_text_counts(coco_mask.frPyObjects(plain, height, width))


def _rasterise(polygons: list[Any], height: int, width: int) -> Rle:
    outlines = [np.array(polygon, np.float64) for polygon in polygons]
    if not outlines:
        raise ValueError("it has no segmentation (boxes alone are not enough)")
    reach = 10 * max(height, width)
    if any(xy.ndim != 1 or xy.size % 2 or not np.all(np.abs(xy) <= reach) for xy in outlines):
        raise ValueError("its polygons are not lists of x, y coordinates in the image")
    # pycocotools keeps five points for each pixel of an outline.
    steps = (np.abs(xy - np.roll(xy, 2)).sum() for xy in outlines)
    if sum(steps) > MAX_OUTLINE:
        raise ValueError(
            f"its polygons' outlines are longer than the limit of {MAX_OUTLINE:,} pixels"
        )
    # Fewer than three points enclose nothing, and pycocotools would take two for a box.
    areas = [xy.tolist() for xy in outlines if xy.size >= 6]
    if not areas:
        return encode_mask(np.zeros((height, width), bool))
    return _with_text_counts(coco_mask.merge(coco_mask.frPyObjects(areas, height, width)))


def _run_lengths(counts: str) -> np.ndarray:
    """Unpack compressed counts, for which pycocotools has no public function.

    Each number is little-endian groups of 5 bits, where 0x20 means that more follow and 0x10 in
    the last is the sign. From the fourth on, a number is the change from two runs before.
    """
    groups = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(groups & 0x20 == 0)
    if not ends.size or ends[-1] != groups.size - 1:
        raise ValueError("its RLE counts are cut short")
    starts = np.concatenate(([0], ends[:-1] + 1))
    digits = groups & 0x1F
    digits[ends] -= (groups[ends] & 0x10) << 1
    places = np.arange(groups.size) - np.repeat(starts, ends - starts + 1)
    runs = np.add.reduceat(digits << 5 * places, starts)
    runs[1::2] = runs[1::2].cumsum()
    runs[2::2] = runs[2::2].cumsum()
    return runs


def _with_text_counts(rle: Any) -> Rle:
    return {"size": [int(side) for side in rle["size"]], "counts": rle["counts"].decode("ascii")}
