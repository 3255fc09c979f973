"""Where a subject lies in a finished picture. Sizes are (width, height)."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from conn_mask_rcnn.drawing.overlays import Colour
from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.decoding import MAX_PIXELS

Size = tuple[int, int]
Window = tuple[slice, slice]  # rows and columns

# A part of a mask with less than this share of the largest part's area does not steer a thumbnail.
_STRAY_PART = 0.05
# A row with less than this share of the subject's usual width is thin. It may hold a raised arm or
# a pole, but also the head of someone who stands by a car.
_THIN_ROW = 0.25
# As shares of the thumbnail's height: the room above the subject, and the most that thin rows get.
_HEADROOM, _THIN_ROOM = 0.1, 0.4
# The most that is given to other parts above the largest, such as a ball over its player.
_OTHERS_ROOM = 0.6


def checked_size(size: Sequence[int]) -> Size:
    sides = np.asarray(size)
    is_whole = sides.shape == (2,) and sides.dtype.kind in "iu" and sides.min() >= 1
    if not is_whole or math.prod(sides.tolist()) > MAX_PIXELS:
        raise UserError(
            f"the canvas {size!r:.40} is no width and height in pixels, from 1 x 1 up to "
            f"{MAX_PIXELS:,} in all"
        )
    return int(sides[0]), int(sides[1])


def check_margin(margin: float, *, on_canvas: bool = False) -> None:
    if on_canvas and not 0 <= margin < 0.5:
        raise UserError(f"the margin is {margin}: it is a share of the canvas, from 0 to under 0.5")
    if not 0 <= margin <= 1:
        raise UserError(f"the margin is {margin}: it is a share of the subject's size, from 0 to 1")


def box_around(mask: np.ndarray, margin: float = 0) -> Window:
    """Around a uint8 (H, W) mask and within it, or the whole of one that is empty."""
    check_margin(margin)
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return np.s_[:, :]
    gap = round(margin * max(width, height))
    return np.s_[max(0, top - gap) : top + height + gap, max(0, left - gap) : left + width + gap]


def centred(
    cutout: np.ndarray, size: Size, margin: float, ground: Colour | np.ndarray | None
) -> np.ndarray:
    """A uint8 (h, w, 4) cut-out in the middle of a canvas, as large as the `margin` allows.

    The result is RGB on a `ground`, which is a colour or a picture of that size, and else RGBA.
    """
    room = _room(size, margin)
    scale = min(room / cutout.shape[1::-1])
    width, height = (max(1, round(side * scale)) for side in cutout.shape[1::-1])
    # Pillow weights the colours by their alpha as it resizes, so no dark rim appears.
    subject = Image.fromarray(cutout).resize((width, height), Image.Resampling.BICUBIC)
    corner = (size[0] - width) // 2, (size[1] - height) // 2
    if ground is None:
        canvas = Image.new("RGBA", size)
        canvas.alpha_composite(subject, corner)
    else:
        canvas = Image.fromarray(np.full((size[1], size[0], 3), ground, np.uint8))
        canvas.paste(subject, corner, subject)
    return np.array(canvas)


def covering(picture: np.ndarray, size: Size) -> np.ndarray:
    """The middle of the picture, at this size and undistorted."""
    scale = min(picture.shape[0] / size[1], picture.shape[1] / size[0])
    columns, rows = (math.ceil(side * scale - 1e-6) for side in size)
    top, left = (picture.shape[0] - rows) // 2, (picture.shape[1] - columns) // 2
    middle = picture[top : top + rows, left : left + columns]
    method = cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC
    return cv2.resize(middle, size, interpolation=method)


def thumbnail(image: np.ndarray, mask: np.ndarray, size: Size, margin: float | None) -> np.ndarray:
    """A uint8 (H, W, 3) image, cropped around a bool (h, w) mask of it and scaled to `size`."""
    rows, columns = thumbnail_window(mask, size, margin)
    down, across = np.divide(image.shape[:2], mask.shape)
    crop = image[
        round(rows.start * down) : round(rows.stop * down),
        round(columns.start * across) : round(columns.stop * across),
    ]
    return covering(crop, size)


def thumbnail_window(mask: np.ndarray, size: Size, margin: float | None) -> Window:
    """What a thumbnail shows of a bool (h, w) mask, which is the middle of an empty one.

    It is as large as the mask allows, or with a `margin` as close as that allows.
    """
    subject, top_of_largest = _main_parts(mask)
    left, top, width, height = cv2.boundingRect(subject)
    scale = min(np.divide(mask.shape[::-1], size))
    if not width:
        top, left = (side // 2 for side in mask.shape)
    elif margin is not None:
        scale = min(scale, max((width, height) / _room(size, margin)))
    columns, rows = (max(1, round(side * scale)) for side in size)
    y = top + (height - rows) / 2
    if height > rows:
        y = max(_top_with_head(subject, rows), top_of_largest - _OTHERS_ROOM * rows)
    y = min(max(round(y), 0), mask.shape[0] - rows)
    x = left + (width - columns) / 2
    if width > columns:
        x = _fullest_left(subject[y : y + rows], columns)
    x = min(max(round(x), 0), mask.shape[1] - columns)
    return np.s_[y : y + rows, x : x + columns]


def _room(size: Size, margin: float) -> np.ndarray:
    """The width and height inside a margin that is equally wide on all sides."""
    check_margin(margin, on_canvas=True)
    return np.subtract(size, 2 * margin * min(size))


def _main_parts(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """The mask without stray specks, as uint8 (h, w), and the first row of its largest part."""
    _, parts, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA]
    areas[0] = 0  # the background
    is_main = areas > _STRAY_PART * areas.max()
    return is_main.view(np.uint8)[parts], int(statistics[areas.argmax(), cv2.CC_STAT_TOP])


def _top_with_head(subject: np.ndarray, rows: int) -> float:
    """The first of so many rows that hold the subject's top, which is where a head is."""
    widths = np.count_nonzero(subject, axis=1)
    top = np.argmax(widths > 0)
    first_wide = np.argmax(widths >= _THIN_ROW * np.median(widths[widths > 0]))
    return float(max(top - _HEADROOM * rows, first_wide - _THIN_ROOM * rows))


def _fullest_left(subject: np.ndarray, columns: int) -> int:
    """The first of so many columns that hold the most of the subject, near their middle.

    Higher rows count for more, so that a head outweighs a body beside it.
    """
    _, top, _, height = cv2.boundingRect(subject)
    weights = np.linspace(1, 0.1, height, dtype=np.float32) ** 2
    mass = weights @ subject[top : top + height]
    return int(np.convolve(mass, np.hanning(columns + 2)[1:-1] ** 0.5, "valid").argmax())
