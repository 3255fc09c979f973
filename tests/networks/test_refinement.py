import pytest
import torch

from conn_mask_rcnn.data.scenes import generate_scene
from conn_mask_rcnn.metrics.boundary import boundary_f
from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.refinement import EdgeRefiner


def coarse_view(seed, side):
    """A 512-pixel scene, and what an ideal network that sees `side` pixels of it would say."""
    photo, labels = map(torch.from_numpy, generate_scene(seed, 512, 512))
    photos, truth = photo.permute(2, 0, 1)[None].float(), labels != 0
    logits = resize(truth[None, None].float(), (side, side), antialias=True).logit(eps=1e-4)
    return logits, resize(photos, (side, side), antialias=True), photos, truth.numpy()


@pytest.mark.parametrize("seed", range(3))
def test_outlines_are_closer_to_the_truth_than_bilinear_ones(seed):
    logits, small, photos, truth = coarse_view(seed, 48)
    refined, bilinear = (
        boundary_f(enlarged[0, 0].numpy() > 0, truth, tolerance=1)
        for enlarged in (EdgeRefiner()(logits, small, photos), resize(logits, (512, 512)))
    )
    assert 1 - refined < (1 - bilinear) / 2


def test_colours_cannot_make_an_object_where_the_network_sees_none():
    logits, small, photos, _ = coarse_view(0, 48)
    assert EdgeRefiner()(torch.full_like(logits, -0.5), small, photos).max() < 0


def test_a_map_of_the_photos_size_is_left_alone():
    logits, small, photos, _ = coarse_view(0, 512)
    assert torch.equal(EdgeRefiner()(logits, small, photos), logits)
