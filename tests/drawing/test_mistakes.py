import numpy as np

from conn_mask_rcnn.drawing.mistakes import FALSE_ALARM, FOUND, MISSED, error_picture


def test_each_outcome_has_its_colour():
    saliency = np.array([[255, 255, 0, 0]], np.uint8)
    truth = np.array([[True, False, True, False]])
    *marked, background = map(tuple, error_picture(saliency, truth)[0])
    assert marked == [FOUND, FALSE_ALARM, MISSED]
    assert max(background) < 40
