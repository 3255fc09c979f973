"""Instances that divide the mask, and `Prediction.select`, on maps that are known."""

import pickle

import cv2
import numpy as np
import pytest
from PIL import Image

from conn_mask_rcnn import UserError
from conn_mask_rcnn.inference.assembly import Settings, assemble
from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.matting.pyramid import build_pyramid
from conn_mask_rcnn.media.images import Photo

COLOURS = np.uint8([[40, 200, 60], [220, 30, 30], [30, 30, 220], [250, 250, 0]])
RED, BLUE, YELLOW = (60, 60), (100, 60), (170, 30)


def objects():
    """Red and blue touch and are salient. Yellow is not."""
    scene = np.zeros((120, 200), np.uint8)
    scene[40:80, 40:80], scene[40:80, 80:120], scene[10:50, 150:190] = 1, 2, 3
    return scene


def predicted(scale=1, change=lambda maps: maps):
    scene = objects()
    cells = scene[5::10, 5::10]
    rows = np.where(cells.reshape(-1, 1, 1) == cells, 8, -8).astype(np.float16)
    owners = np.where(scene < 3, scene, 0)
    no_detail = np.zeros((cells.size, 2), np.float16), np.zeros((2, 30, 50), np.float16)
    saliency = cv2.blur(np.float32(owners > 0), (3, 3))
    maps = change(Maps(saliency, owners, np.float32([0.9, 0.5]), None, rows, *no_detail))
    photo = Photo(COLOURS[scene.repeat(scale, 0).repeat(scale, 1)])
    return assemble(maps, photo, build_pyramid(photo), Settings(0.5, 0.0, True, 1, divides=True))


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.mark.parametrize("scale", [1, 3, 9])
def test_each_salient_pixel_has_one_owner_and_the_layers_restack_to_the_cutout(scale):
    found = predicted(scale)
    assert np.array_equal(found.masks.sum(0), found.mask)
    assert np.array_equal(found.mask, found.saliency > 0.5)
    stacked = Image.alpha_composite(found.cutout(instance=0), found.cutout(instance=1))
    assert np.array_equal(np.asarray(stacked)[..., 3], np.asarray(found.cutout())[..., 3])


def test_a_speck_goes_to_the_instance_around_it_or_out_of_the_mask():
    def add_specks(maps):
        maps.owners[60:62, 100:102] = maps.owners[5:7, 5:7] = 1
        maps.saliency[5:7, 5:7] = 1
        return maps

    assert np.array_equal(predicted(change=add_specks).masks, predicted().masks)


@pytest.mark.parametrize("scale", [1, 9])
def test_instances_are_chosen_as_they_are_by_position_point_box_or_not_point(scale):
    found = predicted(scale)
    for chosen in (
        found.select(instances=[1]),
        found.select([-1]),
        found.select(points=[np.multiply(BLUE, scale)]),
        found.select(not_points=[np.multiply(RED, scale)]),
        found.select(box=np.multiply((78, 35, 125, 85), scale)),
    ):
        assert np.array_equal(chosen.masks, found.masks[1:])
        assert np.array_equal(chosen.mask, found.masks[1])
        assert (chosen.scores.tolist(), chosen.boxes.tolist()) == ([0.5], found.boxes[1:].tolist())
        assert chosen.cutout() == found.cutout(instance=1)


@pytest.mark.parametrize("prompt", [{"points": [YELLOW]}, {"box": (148, 8, 193, 52)}])
def test_an_object_that_is_not_salient_is_outlined_from_its_links(prompt):
    chosen = pickle.loads(pickle.dumps(predicted())).select(**prompt)
    assert iou(chosen.masks[0], objects() == 3) > 0.9 and chosen.scores.tolist() == [0]
    assert chosen.alpha[30, 170] == 1 and chosen.alpha[60, 60] == 0


def test_further_points_add_objects_and_a_second_point_on_one_adds_none():
    chosen = predicted().select(points=[YELLOW, RED, (65, 65)])
    assert chosen.scores.tolist() == pytest.approx([0.9, 0])
    assert iou(chosen.mask, np.isin(objects(), (1, 3))) > 0.9


def test_a_not_point_or_a_box_takes_a_part_from_an_object():
    found = predicted()
    for chosen in (
        found.select(points=[(60, 45)], not_points=[(60, 75)]),
        found.select(box=(40, 40, 80, 60)),
    ):
        assert chosen.mask[42:57, 42:78].all() and not chosen.mask[62:].any()


def test_choosing_nothing_gives_an_empty_prediction():
    chosen = predicted().select(instances=[])
    assert chosen.masks.shape == (0, 120, 200) and not chosen.mask.any() and not chosen.alpha.any()


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ({"points": [(200, 5)]}, "200,5"),
        ({"points": (60, 60)}, "60"),
        ({"not_points": [(-1, 5)]}, "-1,5"),
        ({"box": (50, 50, 40, 90)}, "50,50,40,90"),
        ({"box": (300, 0, 400, 90)}, "200 x 120"),
        ({"instances": [2]}, "2"),
    ],
)
def test_a_place_that_the_photo_lacks_is_refused(prompt, cause):
    with pytest.raises(UserError, match=cause):
        predicted().select(**prompt)


def test_a_model_without_links_answers_only_on_its_instances():
    found = predicted(change=lambda maps: maps._replace(rows=None, kernels=None, pixels=None))
    assert np.array_equal(found.select(points=[RED]).mask, found.masks[0])
    with pytest.raises(UserError, match="170,30"):
        found.select(points=[YELLOW])
    with pytest.raises(UserError, match="instances"):
        predicted(change=lambda maps: Maps(maps.saliency)).select(points=[RED])
