import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from conn_mask_rcnn.media.rle import decode_mask, encode_mask, to_rle
from tests.samples import box


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=70)))
def test_masks_survive_json_and_equal_pycocotools(mask):
    rle = json.loads(json.dumps(encode_mask(mask)))
    assert rle["counts"].encode() == coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"]
    assert to_rle(rle, *mask.shape) == rle
    assert np.array_equal(decode_mask(rle), mask)


def test_polygons_are_merged_and_degenerate_ones_enclose_nothing():
    polygons = [[0, 0, 2, 2], [1, 1, 4, 1, 4, 3, 1, 3], [6, 0, 8, 0, 8, 2, 6, 2]]
    expected = box(1, 1, 3, 4, (5, 9)) | box(0, 6, 2, 8, (5, 9))
    assert np.array_equal(decode_mask(to_rle(polygons, 5, 9)), expected)


def test_plain_rle_may_spell_its_numbers_as_text():
    rle = to_rle({"size": ["1", "3"], "counts": ["1", "2"]}, 1, 3)
    assert decode_mask(rle).tolist() == [[False, True, True]]


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ({"size": [9, 5], "counts": [45]}, "mask is 5 x 9"),
        ({"size": [5, 9], "counts": [40, 4]}, "do not add up"),
        ({"size": [5, 9], "counts": [50, -5]}, "do not add up"),
        ({"size": [5, 9], "counts": encode_mask(np.eye(9, dtype=bool))["counts"]}, "do not add up"),
        ({"size": [5, 9], "counts": ""}, "cut short"),
        ([], "no segmentation"),
        ([[0, 0, 1, 1, 2]], "coordinates"),
        ([[0, 0, 1, 1, 1e12, 0]], "coordinates"),
        (None, "neither"),
    ],
)
def test_malformed_segmentations_are_refused(segmentation, cause):
    with pytest.raises(ValueError, match=cause):
        to_rle(segmentation, 5, 9)
