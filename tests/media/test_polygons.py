import cv2
import numpy as np

from conn_mask_rcnn.media.polygons import single_polygon


def test_one_polygon_keeps_holes_and_separate_parts():
    mask = np.zeros((200, 300), np.uint8)
    cv2.circle(mask, (80, 100), 60, 1, 30)
    mask[20:90, 200:280] = mask[95:105, 75:85] = 1
    filled = cv2.fillPoly(np.zeros_like(mask), [single_polygon(mask.view(bool))], 1)
    assert np.count_nonzero(filled != mask) < 0.01 * np.count_nonzero(mask)


def test_a_single_pixel_has_the_three_corners_that_readers_want():
    assert single_polygon(np.arange(12).reshape(3, 4) == 6).tolist() == [[2, 1]] * 3
