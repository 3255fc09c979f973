import numpy as np
import pytest

from conn_mask_rcnn.drawing.overlays import COLOURS, draw_masks, overlay
from conn_mask_rcnn.errors import UserError


def grey_with_frame(side):
    """A grey image, and the mask of a square with a square hole."""
    image = np.full((side, side, 3), 90, np.uint8)
    masks = np.zeros((1, side, side), bool)
    masks[0, side // 4 : -side // 4, side // 4 : -side // 4] = True
    masks[0, side // 2 - 1 : side // 2 + 1, side // 2 - 1 : side // 2 + 1] = False
    return image, masks


def test_exactly_the_mask_changes_so_that_even_a_small_hole_is_kept():
    image, masks = grey_with_frame(800)
    assert np.array_equal((overlay(image, masks) != image).any(axis=2), masks[0])
    assert (image == 90).all()


def test_touching_instances_get_their_own_colours_and_the_first_lies_on_top():
    image = np.zeros((40, 40, 3), np.uint8)
    masks = np.zeros((2, 40, 40), bool)
    masks[0, 10:30, 5:20] = masks[1, 10:30, 19:35] = True
    drawn = overlay(image, masks)
    assert tuple(drawn[10, 10]) == tuple(drawn[20, 19]) == COLOURS[0]
    assert tuple(drawn[10, 30]) == COLOURS[1]


def test_outline_and_tag_scale_with_the_image():
    def outline_and_tag(side):
        image, masks = grey_with_frame(side)
        drawn = overlay(image, masks, np.array([0.9]))
        outline = (drawn[side // 3, : side // 2] == COLOURS[0]).all(axis=1).sum()
        return np.array([outline, (drawn[: side // 4] != 90).any(axis=(1, 2)).sum()])

    assert outline_and_tag(1760) / outline_and_tag(440) == pytest.approx([4, 4], rel=0.1)


def test_no_masks_and_empty_masks_leave_the_image_as_it_is():
    image, masks = grey_with_frame(64)
    assert np.array_equal(overlay(image, masks[:0], np.zeros(0)), image)
    assert np.array_equal(overlay(image, masks & False, np.ones(1)), image)


@pytest.mark.parametrize("size", [(1, 1), (50, 10_000), (10_000, 50)])
def test_extreme_shapes_are_drawn(size):
    drawn = overlay(np.zeros((*size, 3), np.uint8), np.ones((1, *size), bool), np.ones(1))
    assert drawn.shape == (*size, 3)
    assert tuple(drawn[-1, -1]) == COLOURS[0]


def test_memory_layout_does_not_matter():
    image, masks = grey_with_frame(64)
    drawn = overlay(np.asfortranarray(image), np.asfortranarray(masks))
    assert np.array_equal(drawn, overlay(image, masks))


def test_mismatched_inputs_are_refused():
    image, masks = grey_with_frame(64)
    with pytest.raises(UserError, match="do not fit"):
        overlay(image[1:], masks)
    with pytest.raises(UserError, match=r"2 scores.*1 mask"):
        overlay(image, masks, np.ones(2))


def test_tags_differ_by_their_number_and_do_not_cover_each_other():
    image, masks = grey_with_frame(400)
    first, ninth = image.copy(), image.copy()
    draw_masks(first, [1], masks.__getitem__, np.ones(1))
    draw_masks(ninth, [1 + len(COLOURS)], masks.__getitem__, np.ones(1))
    assert not np.array_equal(first, ninth)
    both = overlay(image, masks.repeat(2, 0), np.ones(2))
    assert np.array_equal(both[:100], first[:100]) and (both[100:] == COLOURS[1]).all(2).any()
