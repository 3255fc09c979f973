import cv2
import numpy as np
import pytest

from conn_mask_rcnn import UserError
from conn_mask_rcnn.drawing.framing import centred, checked_size, thumbnail, thumbnail_window

HEAD, BODY = 255, 100


def person(height=600, width=300, top=150, middle=150):
    """A grey picture and its mask. The head is a square of 40 pixels."""
    image = np.zeros((height, width, 3), np.uint8)
    image[top : top + 40, middle - 20 : middle + 20] = HEAD
    image[top + 40 : top + 400, middle - 45 : middle + 45] = BODY
    return image, image[..., 0] > 0


def head_area(picture):
    return np.count_nonzero(picture[..., 0] == HEAD)


@pytest.mark.parametrize(
    ("shape", "size", "box"),
    [
        ((10, 20), (100, 100), (10, 30, 80, 40)),
        ((900, 300), (100, 100), (36, 10, 27, 80)),
        ((50, 50), (200, 100), (60, 10, 80, 80)),
        ((1, 5000), (100, 100), (10, 49, 80, 1)),
    ],
)
def test_a_subject_of_any_size_is_centred_within_the_margin(shape, size, box):
    canvas = centred(np.full((*shape, 4), 255, np.uint8), size, 0.1, None)
    assert canvas.shape[1::-1] == size and cv2.boundingRect(canvas[..., 3].copy()) == box


def test_scaling_leaves_no_dark_rim():
    cutout = np.zeros((30, 30, 4), np.uint8)
    cutout[10:20, 10:20] = 255
    assert centred(cutout, (100, 100), 0, (255, 255, 255)).min() >= 254


@pytest.mark.parametrize("top", [0, 150, 200])
@pytest.mark.parametrize("step", [1, 2], ids=["full mask", "smaller mask"])
def test_a_wide_thumbnail_keeps_the_head(top, step):
    image, mask = person(top=top)
    assert head_area(thumbnail(image, mask[::step, ::step], (300, 168), None)) == 40 * 40


def test_neither_a_speck_nor_a_raised_pole_pulls_it_off_the_head():
    image, mask = person(top=200)
    mask[5:10, 200:260] = mask[20:260, 105:110] = True
    assert head_area(thumbnail(image, mask, (300, 168), None)) == 40 * 40


def test_a_ball_high_above_its_player_does_not_take_the_crop():
    image, mask = person(top=200)
    mask[10:70, 200:260] = True
    assert head_area(thumbnail(image, mask, (300, 168), None)) == 40 * 40


def test_a_head_is_not_taken_for_a_pole_beside_something_wide():
    image, mask = person(height=900, width=600, middle=60)
    mask[240:600, 100:580] = True
    assert head_area(thumbnail(image, mask, (600, 338), None)) == 40 * 40


def test_a_narrow_thumbnail_shows_one_of_two_people_and_not_the_gap():
    image = np.maximum(person(width=900, middle=100)[0], person(width=900, middle=800)[0])
    assert head_area(thumbnail(image, image[..., 0] > 0, (200, 600), None)) == 40 * 40


def test_a_subject_that_fits_is_centred_and_a_margin_zooms_in():
    image, mask = person(width=2000, middle=1400)
    whole, close = (thumbnail(image, mask, (600, 600), margin)[..., 0] for margin in (None, 0.1))
    assert cv2.boundingRect(whole.copy()) == (255, 150, 90, 400)
    assert cv2.boundingRect(close.copy()) == pytest.approx((246, 60, 108, 480), abs=3)


def test_any_photo_and_mask_give_the_size_that_was_asked_for():
    random = np.random.default_rng(0)
    for _ in range(200):
        height, width, *size = random.choice([1, 2, 7, 40, 131], 4).tolist()
        mask = random.random((height, width)) < random.choice([0, 0.02, 1])
        image, margin = np.zeros((height, width, 3), np.uint8), random.choice([None, 0, 0.4])
        assert thumbnail(image, mask, tuple(size), margin).shape == (*size[::-1], 3)


@pytest.mark.parametrize("size", [(0, 5), (5,), (1.5, 2), "5x5", (10**6, 10**6), (10**30, 1)])
def test_a_bad_size_is_refused(size):
    with pytest.raises(UserError, match="canvas"):
        checked_size(size)


def test_without_a_subject_a_thumbnail_shows_the_middle():
    window = thumbnail_window(np.zeros((600, 300), bool), (300, 100), 0.1)
    assert window == np.s_[250:350, 0:300]
