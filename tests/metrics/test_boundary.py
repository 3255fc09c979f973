import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from conn_mask_rcnn.media.rle import decode_mask, encode_mask
from conn_mask_rcnn.metrics.boundary import boundary_band, boundary_f
from tests.samples import box


def left_of(column):
    """A 300 x 400 mask, whose diagonal of 500 gives a default tolerance of 3.75 pixels."""
    return box(0, 0, 300, column, (300, 400))


def test_the_tolerance_decides():
    assert boundary_f(left_of(103), left_of(100)) == 1
    assert boundary_f(left_of(104), left_of(100)) == 0
    assert boundary_f(left_of(104), left_of(100), tolerance=4) == 1


def test_a_second_outline_halves_the_precision():
    prediction = left_of(100) | ~left_of(300)
    assert boundary_f(prediction, left_of(100)) == pytest.approx(2 / 3)


def test_masks_without_an_outline():
    empty = np.zeros((300, 400), bool)
    assert boundary_f(empty, empty) == 1
    assert boundary_f(~empty, empty) == boundary_f(empty, left_of(9)) == 0


@given(st.integers(0, 999), st.sampled_from([-9, -0.02, 0.02, 9]))
def test_a_band_is_what_lies_near_the_background_or_the_frame(seed, level):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(90, 120)), 8) > level
    depth = ndimage.distance_transform_cdt(np.pad(mask, 1), "chessboard")[1:-1, 1:-1]
    assert np.array_equal(decode_mask(boundary_band(encode_mask(mask))), mask & (depth <= 3))
