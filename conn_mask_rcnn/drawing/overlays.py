"""Masks drawn over their photo."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from conn_mask_rcnn.errors import UserError

Colour = tuple[int, int, int]
_Rectangle = tuple[int, int, int, int]  # left, top, width, height

# Light enough to carry black text, and ordered so that neighbours differ most.
COLOURS: tuple[Colour, ...] = (
    (0, 200, 255),
    (255, 170, 0),
    (255, 105, 180),
    (110, 230, 80),
    (180, 140, 255),
    (255, 235, 60),
    (255, 110, 90),
    (60, 235, 200),
)
_TINT = 0.4
_BAND_ROWS = 512
# As shares of the side of a square with the image's area.
_OUTLINE_WIDTH = 1 / 220
_TEXT_HEIGHT = 1 / 30
_MIN_TEXT_HEIGHT = 9


def overlay(image: np.ndarray, masks: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
    """Tint and outline each mask in a colour of its own, and tag it with its number and score.

    Outlines lie inside the masks, so holes and the background change only under a tag.

    Args:
        image: uint8 (H, W, 3), RGB.
        masks: bool (N, H, W), best first. Earlier masks are drawn on top.
        scores: (N,) in [0, 1], or None for no tags. The numbers start at 1.

    Returns:
        A new uint8 (H, W, 3) image.
    """
    if len(masks) and masks.shape[1:] != image.shape[:2]:
        raise UserError(f"masks of shape {masks.shape} do not fit an image of shape {image.shape}")
    if scores is not None and len(scores) != len(masks):
        raise UserError(f"there are {len(scores)} scores for {len(masks)} masks")
    canvas = image.copy()
    draw_masks(canvas, range(1, len(masks) + 1), masks.__getitem__, scores)
    return canvas


def draw_masks(
    canvas: np.ndarray,
    numbers: Sequence[int],
    mask_of: Callable[[int], np.ndarray],
    scores: np.ndarray | None,
) -> None:
    """`overlay` in place, for masks that are made one at a time. `numbers` pick the colours."""
    side = math.sqrt(canvas.shape[0] * canvas.shape[1])
    tags = []
    for index in reversed(range(len(numbers))):
        colour = COLOURS[(numbers[index] - 1) % len(COLOURS)]
        mask = np.ascontiguousarray(mask_of(index), bool).view(np.uint8)
        left, top, width, height = cv2.boundingRect(mask)
        if not width:
            continue
        box = np.s_[top : top + height, left : left + width]
        _paint(canvas[box], mask[box], colour, max(1, round(side * _OUTLINE_WIDTH)))
        if scores is not None:
            text = f"#{numbers[index]}  {scores[index]:.0%}"
            tag = _tag(text, colour, round(side * _TEXT_HEIGHT))
            summit = np.flatnonzero(mask[top])
            tags.append((tag, int(summit[len(summit) // 2]), top))
    taken: list[_Rectangle] = []
    for tag, x, y in reversed(tags):
        _paste_above(canvas, tag, x, y, taken)


def _paint(canvas: np.ndarray, mask: np.ndarray, colour: Colour, outline_width: int) -> None:
    """Tint `canvas` in place where `mask` is set, and fill the mask's rim with `colour`."""
    interior = _shrink(mask, outline_width)
    for top in range(0, len(mask), _BAND_ROWS):
        rows = np.s_[top : top + _BAND_ROWS]
        for opacity, where in ((_TINT, interior[rows]), (1, mask[rows] - interior[rows])):
            blend = np.column_stack([(1 - opacity) * np.eye(3), opacity * np.array(colour)])
            cv2.copyTo(cv2.transform(canvas[rows], blend), where, canvas[rows])


def _shrink(mask: np.ndarray, radius: int) -> np.ndarray:
    """Erode by an octagon: nearly as round as a disc, at a cost linear in the radius."""
    square_steps = round(radius * (math.sqrt(2) - 1))
    for shape, steps in ((cv2.MORPH_RECT, square_steps), (cv2.MORPH_CROSS, radius - square_steps)):
        kernel = cv2.getStructuringElement(shape, (3, 3))
        mask = cv2.erode(mask, kernel, iterations=steps, borderValue=(0,))
    return mask


def _tag(text: str, colour: Colour, text_height: int) -> np.ndarray:
    font = ImageFont.load_default(size := max(text_height, _MIN_TEXT_HEIGHT))
    tag = Image.new("RGB", (round(font.getlength(text) + 0.6 * size), round(1.3 * size)), colour)
    ImageDraw.Draw(tag).text((tag.width / 2, tag.height / 2), text, "black", font, anchor="mm")
    return np.asarray(tag)


def _paste_above(
    canvas: np.ndarray, tag: np.ndarray, x: int, y: int, taken: list[_Rectangle]
) -> None:
    """Stand `tag` on the point (x, y), moved to stay in view. A canvas too small gets none.

    It slides down from under the places that are `taken`, and its own is added to them.
    """
    height, width = tag.shape[:2]
    if height > canvas.shape[0] or width > canvas.shape[1]:
        return
    left = min(max(x - width // 2, 0), canvas.shape[1] - width)
    top = max(y - height, 0)
    while top + 2 * height <= canvas.shape[0] and any(
        cv2.rectangleIntersectionArea((left, top, width, height), other) for other in taken
    ):
        top += height
    canvas[top : top + height, left : left + width] = tag
    taken.append((left, top, width, height))
