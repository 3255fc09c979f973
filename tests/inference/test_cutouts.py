"""`Prediction.alpha` and `Prediction.cutout`, on maps that are known."""

import cv2
import numpy as np
import pytest
from PIL import Image

from conn_mask_rcnn import UserError
from conn_mask_rcnn.inference.assembly import Maps, Settings, assemble
from conn_mask_rcnn.matting.pyramid import build_pyramid
from conn_mask_rcnn.media.images import Photo
from tests.samples import save

RED, BLUE, GREEN = [220, 30, 30], [30, 30, 220], [40, 200, 60]


def two_squares(score_threshold=0.3, scale=1, instances=True, refine=True):
    """A red square that scores 0.9 touches a blue one that scores 0.5, on green."""
    owners = np.zeros((120, 200), np.uint8)
    owners[40:80, 40:80], owners[40:80, 80:120] = 1, 2
    photo = Photo(np.uint8([GREEN, RED, BLUE])[owners.repeat(scale, 0).repeat(scale, 1)])
    saliency = cv2.blur(np.float32(owners > 0), (3, 3))
    maps = Maps(saliency, owners, np.float32([0.9, 0.5])) if instances else Maps(saliency)
    return assemble(maps, photo, build_pyramid(photo), Settings(0.5, score_threshold, refine, 1))


def at(picture, x, y=60):
    return np.asarray(picture)[y, x].tolist()


def test_a_cutout_is_rgba_with_the_matte_and_none_of_the_old_background():
    found = two_squares(instances=False)
    rgba = np.asarray(found.cutout())
    assert found.alpha.dtype == np.float32 and np.allclose(rgba[..., 3], 255 * found.alpha)
    assert at(rgba, 60) == [*RED, 255] and at(rgba, 10) == [0, 0, 0, 0]
    assert (rgba[..., 1] * found.alpha).max() < 50


@pytest.mark.parametrize("scale", [1, 8])
def test_it_holds_the_instances_that_were_kept_or_the_one_that_is_asked_for(scale):
    def opacities(picture):
        return [at(picture, x * scale, 60 * scale)[3] for x in (60, 100)]

    both = two_squares(scale=scale)
    assert opacities(both.cutout()) == [255, 255]
    assert (
        opacities(two_squares(0.8, scale).cutout())
        == opacities(both.cutout(instance=0))
        == [255, 0]
    )
    assert opacities(both.cutout(instance=1)) == [0, 255]
    assert not two_squares(0.95, scale).alpha.any()


def test_the_masks_of_a_large_photo_follow_its_own_edges():
    def wrong_pixels(found):
        truth = (found.subject.photo.pixels != GREEN).any(2)
        return np.array([(mask != truth).sum() for mask in (found.mask, found.masks.any(0))])

    refined, plain = (wrong_pixels(two_squares(scale=8, refine=flag)) for flag in (True, False))
    assert refined[0] < plain[0] / 2 and refined[1] < 200


@pytest.mark.parametrize("colour", ["white", "#fff", (255, 255, 255), [255] * 4, np.full(3, 255)])
def test_a_colour_as_the_background(colour):
    picture = two_squares().cutout(colour)
    assert picture.mode == "RGB" and at(picture, 10) == [255] * 3 and at(picture, 60) == RED


def test_a_picture_covers_the_result_undistorted(tmp_path):
    beach = np.zeros((400, 100, 3), np.uint8)
    beach[160:240] = 200  # more than the middle 60 rows that have the result's shape
    path = save(tmp_path / "beach.png", beach)
    for background in (beach, Image.fromarray(beach), path, str(path), path.read_bytes()):
        picture = two_squares().cutout(background)
        assert (
            picture.size == (200, 120) and at(picture, 0, 0) == at(picture, 199, 119) == [200] * 3
        )


def test_the_blurred_background_has_no_glow_of_the_subject():
    picture = two_squares().cutout("blur")
    assert at(picture, 60) == RED and at(picture, 36) == pytest.approx(GREEN, abs=4)


def test_a_crop_has_a_margin_within_the_photo_and_is_whole_where_nothing_was_found():
    found = two_squares()
    assert found.cutout(crop=True, margin=0).size == pytest.approx((80, 40), abs=4)
    assert found.cutout(crop=True).size == pytest.approx((88, 48), abs=4)
    assert found.cutout(instance=1, crop=True, margin=0).size == pytest.approx((40, 40), abs=4)
    assert (
        found.cutout(crop=True, margin=1).size
        == two_squares(1).cutout(crop=True).size
        == (200, 120)
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"background": "whtie"}, "no colour, no file"),
        ({"background": (0.5, 0.5, 0.5)}, "no opaque colour"),
        ({"background": "#ffffff80"}, "no opaque colour"),
        ({"instance": 2}, "instance 2 among the 2"),
        ({"crop": True, "margin": 20}, "from 0 to 1"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(UserError, match=cause):
        two_squares().cutout(**options)


def test_an_object_model_has_no_instances_to_cut_out():
    with pytest.raises(UserError, match="does not tell objects apart"):
        two_squares(instances=False).cutout(instance=0)
