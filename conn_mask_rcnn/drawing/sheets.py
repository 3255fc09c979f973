"""Many pictures on one page."""

from collections.abc import Iterable

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from conn_mask_rcnn.errors import UserError

_PAPER = (32, 33, 36)
_INK = (230, 230, 230)
_MARGIN = 4


def contact_sheet(
    tiles: Iterable[tuple[np.ndarray, str]], *, columns: int = 6, tile_size: int = 256
) -> np.ndarray:
    """Lay out pictures in rows, each above its caption.

    Args:
        tiles: uint8 (H, W, 3) pictures of any size, with their captions. Each is reduced as it
            arrives, so a generator keeps no more than its latest in memory.
        columns: the most tiles in a row.
        tile_size: the side of the square that each picture is fitted into.

    Returns:
        uint8 (H, W, 3).
    """
    if columns < 1 or tile_size < 1:
        raise UserError(f"a contact sheet cannot have {columns} columns of {tile_size} pixels")
    cells = [_cell(picture, caption, tile_size) for picture, caption in tiles]
    if not cells:
        raise UserError("a contact sheet needs at least one picture")
    columns = min(columns, len(cells))
    cells += [np.full_like(cells[0], _PAPER)] * (-len(cells) % columns)
    return np.vstack([np.hstack(cells[i : i + columns]) for i in range(0, len(cells), columns)])


def fit_within(picture: np.ndarray, side: int) -> np.ndarray:
    """Resize a uint8 (H, W) or (H, W, C) picture so that its longer side is `side`."""
    scale = side / max(picture.shape[:2])
    height, width = (max(1, round(length * scale)) for length in picture.shape[:2])
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(picture, (width, height), interpolation=interpolation)


def _cell(picture: np.ndarray, caption: str, side: int) -> np.ndarray:
    text_height = max(10, side // 20)
    width = side + 2 * _MARGIN
    cell = Image.new("RGB", (width, width + text_height + 2 * _MARGIN), _PAPER)
    fitted = Image.fromarray(fit_within(picture, side))
    cell.paste(fitted, ((width - fitted.width) // 2, (width - fitted.height) // 2))
    font = ImageFont.load_default(text_height)
    text = _shorten(caption, font, side)
    ImageDraw.Draw(cell).text((width / 2, width), text, _INK, font, anchor="ma")
    return np.asarray(cell)


def _shorten(caption: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int) -> str:
    """One line within `width`. The middle goes first, as file names differ at their ends."""
    # Pillow's own font draws every letter beyond ASCII as the same box.
    full = " ".join(caption.split()).encode("ascii", "backslashreplace").decode()
    text, kept = full, min(len(full), width) // 2
    while kept > 1 and font.getlength(text) > width:
        kept -= 1
        text = f"{full[:kept]}...{full[-kept:]}"
    return text
