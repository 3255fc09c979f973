import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.benchmark.mattes import edge_error
from conn_mask_rcnn.matting import parts, steps
from conn_mask_rcnn.matting.export import load_matte_networks
from conn_mask_rcnn.matting.mattes import Matte
from conn_mask_rcnn.matting.pyramid import build_pyramid
from conn_mask_rcnn.media.images import Photo
from conn_mask_rcnn.media.map_files import read_map

FUR, GRASS = np.array([190, 120, 60]), np.array([40, 110, 70])


def furry_disc(side):
    """A photo, its true alpha, and a small map that knows only the disc."""
    rng, middle = np.random.default_rng(0), side // 2
    drawing = cv2.circle(np.zeros((side, side), np.uint8), (middle, middle), side // 4, 255, -1)
    rough = cv2.GaussianBlur(cv2.resize(drawing, (224, 224)), (0, 0), 1) / np.float32(255)
    for angle in rng.uniform(0, 2 * np.pi, 150):
        ends = middle + side * np.outer([0.24, 0.27], [np.cos(angle), np.sin(angle)])
        cv2.polylines(drawing, [ends.astype(np.int32)], False, 255, side // 700 + 1, cv2.LINE_AA)
    alpha = cv2.GaussianBlur(drawing, (0, 0), 0.7) / 255
    photo = GRASS + alpha[..., None] * (FUR - GRASS) + rng.normal(0, 2, (side, side, 1))
    return photo.astype(np.uint8), alpha, rough


def matte_of(photo, saliency, owners=None):
    return Matte(build_pyramid(Photo(photo)), saliency, owners, 0.5, threads=1)


@pytest.mark.parametrize("side", [600, 1501])
def test_fur_that_the_map_lacks_is_found_and_the_rest_is_wholly_in_or_out(side):
    photo, alpha, rough = furry_disc(side)
    found = matte_of(photo, rough).opacity / 255
    assert edge_error(found, alpha) < edge_error(cv2.resize(rough, (side, side)), alpha) / 1.6
    radius = np.hypot(*(np.indices(alpha.shape) - side // 2)) / side
    assert (found[radius < 0.235] == 1).all() and not found[radius > 0.285].any()


def test_the_work_follows_the_outline_and_not_the_area(monkeypatch):
    photo, _, rough = furry_disc(2400)
    seen, run = [], steps._run
    monkeypatch.setattr(steps, "_run", lambda *a: seen.append(a[1].size // 4) or run(*a))
    assert matte_of(photo, rough).opacity.any()
    assert 0 < sum(seen) < 2400**2 / 2


@pytest.mark.parametrize("doubt", [0.35, 0.65])
def test_an_area_that_the_map_is_unsure_of_leaves_no_ghost(doubt):
    opacity = matte_of(np.full((80, 90, 3), 99, np.uint8), np.full((80, 90), doubt, "f4")).opacity
    assert (opacity == 255 * (doubt > 0.5)).all()


def box_with_a_part(level):
    """A dark box, with a pale part below it to which the map gives about this level."""
    photo, saliency = np.full((300, 400, 3), 230, np.uint8), np.zeros((300, 400), np.float32)
    photo[60:150, 100:300], photo[150:220, 100:300] = 40, 170
    saliency[60:150, 100:300] = 1
    saliency[150:220, 100:300] = level + 0.15 * np.sin(np.arange(200) / 9)
    return photo, cv2.blur(saliency, (3, 3))


@pytest.mark.parametrize(("level", "opacity"), [(0.42, 0), (0.58, 255)])
def test_a_part_over_which_the_map_wavers_is_in_or_out_as_a_whole(level, opacity):
    found = matte_of(*box_with_a_part(level)).opacity
    assert (found[156:214, 106:294] == opacity).all() and (found[65:145, 105:295] == 255).all()


@pytest.mark.parametrize(("level", "opacity"), [(0.7, 0), (1, 255)])
def test_a_small_piece_or_hole_stays_only_if_the_map_is_sure_of_it(level, opacity):
    photo, saliency = box_with_a_part(0.1)
    photo[20:30, 20:30], saliency[20:30, 20:30] = 40, level
    photo[100:110, 200:210], saliency[100:110, 200:210] = 230, 1 - level
    found = matte_of(photo, saliency).opacity
    assert (found[25, 25], found[105, 205]) == (opacity, 255 - opacity)


def test_a_pale_limb_on_a_pale_ground_is_no_ghost():
    photo, saliency = np.full((300, 400, 3), 220, np.uint8), np.zeros((300, 400), np.float32)
    photo[60:150, 100:300], photo[150:230, 190:204] = (140, 80, 40), (200, 185, 175)
    saliency[60:150, 100:300] = saliency[150:230, 190:204] = 1
    found = matte_of(photo, cv2.GaussianBlur(saliency, (0, 0), 1.5)).opacity
    assert found[155:222, 195:199].min() > 240


def test_streaks_of_hair_stay_soft_where_an_even_veil_is_decided():
    image, prior = np.full((60, 60, 3), 99, np.uint8), np.full((60, 60), 150, np.uint8)
    doubted, veil = np.full_like(prior, 255), np.full_like(prior, 170)
    hair = np.resize(np.uint8([60, 120, 180]), prior.shape)
    assert np.array_equal(parts.without_ghosts(hair, image, prior, doubted), hair)
    assert (parts.without_ghosts(veil, image, prior, doubted) == 255).all()


@pytest.mark.parametrize(("level", "opacity"), [(200, 0), (0, 90)], ids=["ghost", "hair"])
def test_a_haze_holds_hair_on_but_no_ghost(level, opacity):
    alpha = np.zeros((40, 80), np.uint8)
    alpha[10:30, :30], alpha[10:30, 30:50], alpha[10:30, 50:60] = 255, 10, 90
    prior = np.where(alpha == 90, np.uint8(level), alpha)
    found = parts.without_islands(alpha, prior)
    assert (found[10:30, :30] == 255).all() and (found[10:30, 50:60] == opacity).all()


@pytest.mark.parametrize("scale", [1, 2])
def test_a_refined_map_keeps_its_doubt(scale):
    photo, saliency = box_with_a_part(0.7)
    refined = matte_of(cv2.resize(photo, None, fx=scale, fy=scale), saliency).refined_saliency()
    part = np.s_[170:195, 130:270]
    assert cv2.resize(refined, (400, 300))[part] == pytest.approx(saliency[part], abs=0.05)


def test_a_mask_and_a_matte_share_one_pass_of_the_coarse_network(monkeypatch):
    photo, _, rough = furry_disc(224)
    matte, seen, run = matte_of(photo, rough), [], steps._run
    monkeypatch.setattr(steps, "_run", lambda *a: seen.append(a[0]) or run(*a))
    assert matte.outline.any() and matte.opacity.any() and seen == ["coarse"]


def test_the_matte_of_a_users_mask_has_each_of_its_parts():
    photo, saliency = box_with_a_part(0.1)
    mask = np.zeros((300, 400), bool)
    mask[60:220, 100:200] = mask[20:28, 20:28] = True
    found = matte_of(photo, saliency).following(mask).opacity
    assert found[24, 24] == found[185, 150] == 255 and not found[:, 215:].any()


def test_a_small_maps_outline_is_as_exact_as_the_mattes_from_a_smaller_copy(monkeypatch):
    disc = cv2.circle(np.zeros((900, 900), np.uint8), (450, 450), 300, 1, -1)
    rough = cv2.GaussianBlur(cv2.resize(np.float32(np.roll(disc, 3)), (224, 224)), (0, 0), 1)
    matte, seen, run = matte_of(np.uint8([GRASS, FUR])[disc], rough), [], steps._run
    monkeypatch.setattr(steps, "_run", lambda *a: seen.append(a[1].size) or run(*a))
    wrong, work = np.count_nonzero((matte.outline > 127) != disc), seen[0]
    seen.clear()
    assert wrong <= np.count_nonzero((matte.coarse_opacity > 127) != disc) + 100
    assert work < 0.3 * sum(seen)


@given(st.integers(1, 70), st.integers(1, 70), st.booleans())
def test_a_photo_of_any_shape_gets_a_matte_of_that_shape(height, width, has_instances):
    rng = np.random.default_rng(height)
    photo = rng.integers(0, 256, (height, width, 3), np.uint8)
    saliency = rng.random((height, width), np.float32)
    owners = (saliency > 0.5).view(np.uint8) if has_instances else None
    smaller = cv2.resize(photo, ((width + 1) // 2, (height + 1) // 2))
    matte = Matte([smaller, photo], saliency, owners, 0.5, threads=1)
    assert matte.opacity.shape == (height, width)
    assert matte.refined_saliency().shape == matte.levels[0].shape[:2]


@pytest.mark.parametrize("name", ["coarse", "fine"])
def test_the_shipped_graphs_are_the_pytorch_networks(name):
    photo, _, rough = furry_disc(224)
    tiles = np.dstack([photo, np.uint8(255 * rough)])[None, 32:]
    images, prior = (torch.tensor(tiles).permute(0, 3, 1, 2) / 255).split(3, dim=1)
    expected = 255 * load_matte_networks()[name](images, prior).clamp(0, 1)[:, 0].numpy()
    found = steps._session(name, 1).run(None, {"tiles": tiles})[0]
    assert np.abs(found - expected).max() < 0.6


def test_on_real_photos_the_matte_is_far_closer_than_the_map(real_data):
    photos = sorted((real_data / "mattes/images").iterdir())
    errors = []
    for photo, found in zip(photos, Predictor(device="cpu")(photos), strict=True):
        truth = read_map(real_data / "mattes/alpha" / photo.name) / 255
        errors.append([edge_error(each, truth) for each in (found.alpha, found.saliency)])
    matte, plain = np.median(errors, axis=0)
    assert matte < 0.075 < plain
