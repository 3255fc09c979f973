"""Masks and maps of a large photo, which are worked out on a smaller copy."""

import cv2
import numpy as np
import pytest

from conn_mask_rcnn.inference import assembly
from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.matting.pyramid import build_pyramid
from conn_mask_rcnn.media.images import Photo
from conn_mask_rcnn.media.owners import enlarge_owners, owner_windows


def three_discs():
    owners = np.zeros((90, 120), np.uint8)
    for number, centre in enumerate([(40, 35), (70, 40), (55, 60)], 1):
        cv2.circle(owners, centre, 22, number, -1)
    return owners


def predicted(threshold=0.5, **options):
    owners = three_discs()
    colours = np.uint8([[40, 200, 60], [220, 30, 30], [30, 30, 220], [250, 250, 0]])
    photo = Photo(cv2.resize(colours[owners], (1283, 961)))
    maps = Maps(cv2.blur(np.float32(owners > 0), (3, 3)), owners, np.float32([0.9, 0.8, 0.7]))
    settings = assembly.Settings(threshold, 0.0, True, 1, divides=True)
    return assembly.assemble(maps, photo, build_pyramid(photo), settings, **options)


@pytest.mark.parametrize("threshold", [0, 0.2, 0.5, 0.9, 1])
def test_the_mask_is_where_the_saliency_is_above_any_threshold(threshold):
    found = predicted(threshold)
    assert np.array_equal(found.mask, found.saliency > threshold)
    assert found.mask.any() == (threshold < 1) and found.saliency.max() <= 1


def test_instances_that_are_enlarged_later_still_divide_the_enlarged_mask(monkeypatch):
    monkeypatch.setattr(assembly, "WORKING_PIXELS", 400_000)
    whole = predicted(full_size=False)
    for found in (whole, whole.select([0, 2])):
        assert found.mask.shape == (481, 642)
        owners = assembly.owners_at_photo_size(found)
        assert np.array_equal(owners > 0, assembly.enlarge_mask(found.mask, (1283, 961), None))
        shares = np.bincount(owners.ravel())[1:] / owners.size
        assert shares == pytest.approx(found.masks.mean((1, 2)), rel=0.01)


def test_borders_between_enlarged_owners_are_those_of_bilinear_enlargement():
    owners, size = three_discs(), (1283, 961)
    shares = np.stack([cv2.resize(np.float32(owners == n), size) for n in (1, 2, 3)])
    large = enlarge_owners(owners, shares.sum(0) > 0.5)
    is_clear = shares.max(0) > 0.55
    assert np.array_equal(large[is_clear], shares.argmax(0)[is_clear] + 1)


def test_windows_are_tight_also_at_the_frame():
    owners = np.uint8([[0, 0, 2, 2], [2, 0, 0, 5], [0, 0, 0, 5]])
    assert owner_windows(owners) == {2: np.s_[0:2, 0:4], 5: np.s_[1:3, 3:4]}
    assert owner_windows(np.pad(owners, 2)) == {2: np.s_[2:4, 2:6], 5: np.s_[3:5, 5:6]}
    assert owner_windows(np.uint8(owners == 5)) == {1: np.s_[1:3, 3:4]}


@pytest.mark.parametrize(
    ("shape", "canvas", "seen"),
    [
        ((600, 800), 224, (600, 800)),
        ((1200, 1600), 224, (300, 400)),
        ((1200, 1600), 448, (600, 800)),
    ],
)
def test_a_network_gets_a_large_photo_no_larger_than_its_canvas_needs(shape, canvas, seen):
    levels = build_pyramid(Photo(np.zeros((*shape, 3), np.uint8)))
    assert assembly.network_level(levels, canvas).shape[:2] == seen
