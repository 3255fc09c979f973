import numpy as np
import pytest

from conn_mask_rcnn.metrics.boundary import boundary_f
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
