import numpy as np
import pytest

from conn_mask_rcnn.drawing.cutouts import cutout
from conn_mask_rcnn.errors import UserError

RED, BLUE, GREEN = np.array([220, 30, 30]), np.array([30, 30, 220]), np.array([0, 255, 0])


def disc(side, softness):
    y, x = np.ogrid[:side, :side]
    inset = 0.3 * side - np.hypot(y - side / 2, x - side / 2)
    return np.clip(inset / softness + 0.5, 0, 1).astype(np.float32)


def mix(front, back, alpha):
    return np.rint(alpha[..., None] * front + (1 - alpha[..., None]) * back).astype(np.uint8)


@pytest.mark.parametrize(("side", "softness"), [(96, 2), (200, 20), (1300, 30)])
def test_soft_edges_take_the_objects_colour_and_not_the_old_backgrounds(side, softness):
    alpha = disc(side, softness)
    rgba = cutout(mix(RED, GREEN, alpha), alpha)
    assert np.abs(rgba[..., 3] / 255 - alpha).max() < 0.002
    assert np.abs(rgba[rgba[..., 3] > 0, :3] - RED).max() <= 6


def test_on_a_colour_it_is_as_if_shot_there_with_each_edge_in_its_local_colour():
    alpha = disc(200, 6)
    paint = np.where(np.arange(200)[:, None, None] < 100, RED, BLUE)
    white = (255, 255, 255)
    error = cutout(mix(paint, GREEN, alpha), alpha, white) - mix(paint, white, alpha).astype(int)
    assert np.abs(np.delete(error, np.s_[80:120], axis=0)).max() <= 6


def test_an_alpha_softer_than_the_real_edge_leaves_little_halo():
    alpha, image = disc(200, 8), mix(RED, GREEN, disc(200, 0.01))
    halo = np.clip(cutout(image, alpha, (0, 0, 0))[..., 1] - alpha * RED[1], 0, None)
    naive_halo = np.clip(alpha * image[..., 1] - alpha * RED[1], 0, None)
    assert halo.sum() < naive_halo.sum() / 4


def test_opaque_pixels_are_exact_and_transparent_ones_keep_nothing():
    image = np.random.default_rng(0).integers(1, 256, (80, 80, 3), np.uint8)
    alpha = np.maximum(disc(80, 5), 1e-3)
    original = image.copy()
    rgba = cutout(image, alpha)
    assert np.array_equal(rgba[alpha == 1, :3], original[alpha == 1])
    assert not rgba[alpha < 0.0015].any()
    assert np.array_equal(image, original)


@pytest.mark.parametrize("size", [(1, 1), (1, 4), (4, 1), (50, 10_000), (10_000, 50)])
@pytest.mark.parametrize("opacity", [0, 0.2, 1])
def test_extreme_shapes_and_constant_alphas(size, opacity):
    image, alpha = np.full((*size, 3), 200, np.uint8), np.full(size, opacity, np.float32)
    assert (cutout(image, alpha) == [200 * (opacity > 0)] * 3 + [255 * opacity]).all()
    assert (cutout(image, alpha, (100, 100, 100)) == 100 + 100 * opacity).all()


def test_a_mismatched_alpha_is_refused():
    with pytest.raises(UserError, match="does not fit"):
        cutout(np.zeros((4, 5, 3), np.uint8), np.zeros((5, 4), np.float32))
