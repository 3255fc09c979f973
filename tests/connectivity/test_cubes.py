from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from conn_mask_rcnn.connectivity import (
    N4,
    N8,
    N12,
    SEG,
    Neighborhood,
    agreement,
    cube_to_logits,
    cube_to_map,
    cube_to_mask,
    flip_cube,
    mask_to_cube,
)
from conn_mask_rcnn.errors import UserError

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9), fill=st.nothing())
steps = st.integers(-3, 3) | st.integers(-12, 12)
offset_lists = st.lists(st.tuples(steps, steps), min_size=1, max_size=4)
neighborhoods = st.sampled_from([N4, N8, N12]) | offset_lists.map(Neighborhood.from_offsets)


def neighbors(y, x, shape, neighborhood):
    """The channel and the place of each neighbour that is inside the image."""
    for channel, (dy, dx) in enumerate(neighborhood.offsets):
        if 0 <= y + dy < shape[0] and 0 <= x + dx < shape[1]:
            yield channel, y + dy, x + dx


def count_links(cube, neighborhood, threshold):
    """The paper's rule: a link exists where both of its ends exceed the threshold."""
    counts = np.zeros(cube.shape[1:], int)
    for y, x in np.ndindex(counts.shape):
        for channel, far_y, far_x in neighbors(y, x, counts.shape, neighborhood):
            back = neighborhood.offsets.index((y - far_y, x - far_x))
            counts[y, x] += cube[channel, y, x] > threshold and cube[back, far_y, far_x] > threshold
    return counts


def test_channels_run_row_by_row_from_the_top_left():
    assert N8.offsets == ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1))
    assert N4.offsets == ((-1, 0), (0, -1), (0, 1), (1, 0))
    assert set(N12.offsets) - set(N8.offsets) == {(-2, 0), (0, -2), (0, 2), (2, 0)}
    cube = mask_to_cube(torch.tensor([[True, True]]))
    assert cube.nonzero().tolist() == [[3, 0, 1], [4, 0, 0]]  # C4 is left, and C5 is right


@given(masks, neighborhoods)
def test_a_link_joins_two_salient_pixels(mask, neighborhood):
    expected = np.zeros((len(neighborhood), *mask.shape), bool)
    for y, x in np.argwhere(mask):
        for channel, far_y, far_x in neighbors(y, x, mask.shape, neighborhood):
            expected[channel, y, x] = mask[far_y, far_x]
    assert np.array_equal(mask_to_cube(torch.tensor(mask), neighborhood), expected)


@given(masks, neighborhoods)
def test_the_round_trip_is_exact_but_for_lone_pixels(mask, neighborhood):
    expected = mask.copy()
    for y, x in np.argwhere(mask):
        expected[y, x] = any(mask[v, u] for _, v, u in neighbors(y, x, mask.shape, neighborhood))
    cube = mask_to_cube(torch.tensor(mask), neighborhood)
    assert np.array_equal(cube_to_mask(cube, neighborhood), expected)
    assert np.array_equal(cube_to_mask(cube.float(), neighborhood), expected)


@given(masks)
def test_the_binary_baselines_cube_is_the_mask(mask):
    cube = mask_to_cube(torch.tensor(mask), SEG)
    assert np.array_equal(cube, mask[None])
    assert np.array_equal(cube_to_mask(cube.float(), SEG), mask)


@given(masks, neighborhoods, st.booleans())
def test_flips_commute_with_encoding(mask, neighborhood, vertical):
    cube = mask_to_cube(torch.tensor(mask), neighborhood)
    mirrored = cube_to_mask(cube, neighborhood).flip(0 if vertical else 1)  # without lone pixels
    flipped = flip_cube(cube, neighborhood, vertical=vertical)
    assert torch.equal(flipped, mask_to_cube(mirrored, neighborhood))


def test_offsets_bring_their_opposites_whatever_their_order():
    assert Neighborhood.from_offsets([[1, 0], [0, -1], [0, 1]]).offsets == N4.offsets
    assert len(Neighborhood.from_offsets([[0, 1], [1, 0], [3, 0]])) == 6


@pytest.mark.parametrize(
    "offsets",
    [[], [0, 1], [[1]], [[0.5, 1]], [["0", 1]], [[0, 10**6]], [[1, dx] for dx in range(200)]],
)
def test_wrong_offsets_are_named(offsets):
    with pytest.raises(UserError, match="OFFSETS"):
        Neighborhood.from_offsets(offsets)


@given(neighborhoods, st.integers(1, 5), st.integers(1, 5), st.integers(0, 2**32))
def test_the_soft_map_is_the_papers_rule_at_every_threshold(neighborhood, height, width, seed):
    # Eighths are exact in floating point, so thresholds land on the values and on ties.
    cube = np.random.default_rng(seed).integers(0, 9, (len(neighborhood), height, width)) / 8
    counts = {t: count_links(cube, neighborhood, t) for t in np.arange(9) / 8}
    for k in range(1, len(neighborhood) + 1):
        soft = cube_to_map(torch.tensor(cube), neighborhood, k).numpy()
        assert all(np.array_equal(soft > t, links >= k) for t, links in counts.items())


@pytest.mark.parametrize("neighborhood", [N4, N8, N12, SEG], ids=lambda n: n.name)
def test_batches_of_logits_decode_as_their_probabilities_do_one_by_one(neighborhood):
    logits = torch.randn(2, 3, len(neighborhood), 5, 7, generator=torch.manual_seed(0))
    together = cube_to_logits(logits, neighborhood).sigmoid()
    for i, j in product(range(2), range(3)):
        alone = cube_to_map(logits[i, j].sigmoid(), neighborhood)
        torch.testing.assert_close(together[i, j], alone)


def test_a_link_that_one_end_denies_is_no_link():
    cube = torch.zeros(8, 1, 2)
    cube[4, 0, 0], cube[3, 0, 1], cube[0, 0, 0] = 0.75, 0.25, 1.0
    agreed = agreement(cube)
    assert agreed[4, 0, 0] == agreed[3, 0, 1] == 0.25
    assert agreed.sum() == 0.5  # the link that leaves the image is gone


def test_touching_instances_are_not_linked():
    right_links = mask_to_cube(torch.tensor([[1, 1, 2, 2]]))[4]
    assert right_links.tolist() == [[True, False, True, False]]


def test_wrong_settings_are_named():
    with pytest.raises(UserError, match="MIN_LINKS is 5"):
        cube_to_map(torch.zeros(4, 2, 2), N4, 5)
    with pytest.raises(ValueError, match="N8 has no cube"):
        cube_to_map(torch.zeros(4, 2, 2), N8)
    with pytest.raises(UserError, match="N6"):
        Neighborhood.named("N6")
