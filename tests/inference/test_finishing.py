"""A canvas, a mask of one's own, confidence and the command's choice, on maps that are known."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

from conn_mask_rcnn import UserError
from conn_mask_rcnn.inference.confidence import DOUBTFUL, confidence_of
from conn_mask_rcnn.predict.choice import Choice
from tests.inference.test_cutouts import BLUE, RED, at, two_squares
from tests.inference.test_select import YELLOW, predicted


def test_a_canvas_holds_the_subject_within_its_margin_on_any_background():
    found = two_squares()
    alpha = np.asarray(found.cutout(canvas=(500, 400), margin=0.1))[..., 3]
    box = cv2.boundingRect(alpha.copy())
    assert alpha.shape == (400, 500) and box == pytest.approx((40, 95, 420, 210), abs=10)
    for background in ("white", "blur", np.zeros((9, 9, 3), np.uint8)):
        picture = found.cutout(background, canvas=(500, 400))
        assert [at(picture, x, 200) for x in (150, 350)] == [RED, BLUE]
    assert not np.asarray(found.select([]).cutout(canvas=(50, 40))).any()
    with pytest.raises(UserError, match="margin"):
        found.cutout(canvas=(50, 40), margin=0.5)


def test_a_thumbnail_follows_the_chosen_object():
    chosen = predicted().select(points=[YELLOW])
    assert at(chosen.thumbnail((50, 50), margin=0.1), 25, 25) == [250, 250, 0]


def test_several_instances_are_cut_out_together():
    found = two_squares()
    assert found.cutout(instance=[0, 1]) == found.cutout()
    assert found.cutout(instance=np.array([1])) == found.cutout(instance=1) != found.cutout()


@pytest.mark.parametrize("scale", [1, 8])
def test_an_edit_in_place_is_refused_and_with_mask_follows_an_edited_copy(scale):
    found = two_squares(scale=scale)
    for each in (found, pickle.loads(pickle.dumps(found, protocol=4)), found.select([0])):
        for masks in (each.mask, each.masks):
            with pytest.raises(ValueError, match="read-only"):
                masks[:] = False
    mask = found.mask.copy()
    mask[:, : 80 * scale] = False
    mask[10 * scale : 30 * scale, 150 * scale : 190 * scale] = True
    corrected = found.with_mask(mask)
    places = (60, 60), (100, 60), (170, 20)
    assert [at(corrected.cutout(), x * scale, y * scale)[3] for x, y in places] == [0, 255, 255]
    assert np.array_equal(corrected.saliency, mask) and mask.flags.writeable


@pytest.mark.parametrize("mask", [np.ones((200, 120), bool), np.ones((120, 200), np.uint8)])
def test_a_mask_of_another_shape_or_type_is_refused(mask):
    with pytest.raises(UserError, match=r"bool.*\(120, 200\)"):
        two_squares().with_mask(mask)


def test_a_doubted_part_lowers_the_confidence_more_than_a_soft_outline():
    sharp = np.zeros((300, 400), np.float32)
    sharp[50:250, 100:300] = 1
    soft, doubted = cv2.blur(sharp, (5, 5)), sharp.copy()
    doubted[50:100, 320:380] = 0.45
    assert confidence_of(sharp, 0.5) == 1 and confidence_of(0 * sharp, 0.5) == 0
    assert 1 > confidence_of(soft, 0.5) > DOUBTFUL > confidence_of(doubted, 0.5) > 0.5
    assert confidence_of(0.6 * sharp, 0.5) < DOUBTFUL


def test_choosing_does_not_raise_the_confidence():
    found = predicted()
    assert found.select(points=[YELLOW]).confidence == found.confidence < 1


@pytest.mark.parametrize(
    ("choice", "kept"),
    [
        (Choice(numbers=(2,)), [[1], [1], [], [1]]),
        (Choice(points=((100, 60),)), [[1], [1], [], [1]]),
        (Choice(box=(35, 35, 82, 85)), [[0], [0], [0], []]),
        (Choice(not_points=((100, 60),)), [[0], [0], [0, 2], [2]]),
    ],
)
def test_a_choice_in_the_first_frame_follows_the_ids(choice, kept):
    found = two_squares()
    frames = [replace(found, ids=np.array(ids)) for ids in ([0, 1], [1, 0], [0, 2], [2, 1])]
    assert [frame.ids.tolist() for frame in choice.follow(frames)] == kept


def test_an_object_that_is_no_instance_cannot_be_followed():
    found = predicted()
    maps = found.origin.maps._replace(ids=np.arange(len(found.masks)))
    with pytest.raises(UserError, match="first frame"):
        next(Choice(points=(YELLOW,)).follow([found.origin.assemble(maps)]))
