import numpy as np
import pytest

from conn_mask_rcnn.drawing.sheets import contact_sheet
from conn_mask_rcnn.errors import UserError

RED = (255, 0, 0)


def red(height, width):
    return np.full((height, width, 3), RED, np.uint8)


def test_tiles_fill_rows_in_order():
    cell = contact_sheet([(red(8, 8), "")], tile_size=32)
    tiles = ((np.full((8, 8, 3), 100 + i, np.uint8), "") for i in range(5))
    sheet = contact_sheet(tiles, columns=3, tile_size=32)
    height, width = cell.shape[:2]
    assert sheet.shape == (2 * height, 3 * width, 3)
    assert sheet[20::height, 20::width, 0].tolist() == [[100, 101, 102], [103, 104, cell[0, 0, 0]]]


@pytest.mark.parametrize(
    ("size", "fitted"),
    [((1, 1), (64, 64)), ((300, 600), (32, 64)), ((50, 10_000), (1, 64)), ((10_000, 50), (64, 1))],
)
def test_pictures_keep_their_proportions(size, fitted):
    is_red = (contact_sheet([(red(*size), "a")], tile_size=64) == RED).all(axis=2)
    assert (is_red.any(axis=1).sum(), is_red.any(axis=0).sum()) == fitted


@pytest.mark.parametrize("names", [("猫", "犬"), ("x" * 200 + "1", "x" * 200 + "2")])
def test_long_and_non_latin_captions_can_be_told_apart(names):
    first, second = (contact_sheet([(red(8, 8), name)]) for name in names)
    assert not np.array_equal(first, second)


def test_no_tiles_is_refused():
    with pytest.raises(UserError, match="at least one"):
        contact_sheet([])
