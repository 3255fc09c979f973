import pytest
import torch
from torchvision import ops

from conn_mask_rcnn.networks.layers import resize
from conn_mask_rcnn.networks.regions import box_iou, crop, mask_boxes, paste, pick


def random_boxes(*shape):
    return torch.cat([0.4 * torch.rand(*shape, 2), 0.6 + 0.4 * torch.rand(*shape, 2)], dim=-1)


@pytest.mark.parametrize("seed", range(5))
def test_crop_is_roi_align(seed):
    torch.manual_seed(seed)
    maps, boxes = torch.randn(2, 3, 11, 17), random_boxes(2, 4)
    boxes[0, 0] = torch.tensor([0.0, 0, 1, 1])
    in_pixels = list(boxes * torch.tensor([17, 11, 17, 11]))
    expected = ops.roi_align(maps, in_pixels, 14, sampling_ratio=1, aligned=True)
    torch.testing.assert_close(crop(maps, boxes, 14), expected, atol=1e-4, rtol=0)


def test_paste_resizes_into_the_box_and_is_zero_outside():
    crops = torch.randn(1, 1, 7, 7, generator=torch.manual_seed(0))
    box = torch.tensor([[[8 / 40, 3 / 30, 28 / 40, 18 / 30]]])
    expected = torch.zeros(1, 1, 30, 40)
    expected[..., 3:18, 8:28] = resize(crops, (15, 20))
    torch.testing.assert_close(paste(crops, box, (30, 40)), expected, atol=1e-3, rtol=0)


def test_roi_align_takes_back_what_was_pasted():
    torch.manual_seed(0)
    crops, boxes = resize(torch.rand(1, 3, 3, 3), (14, 14)), random_boxes(1, 3)
    pasted = paste(crops, boxes, (200, 200)).transpose(0, 1)
    again = ops.roi_align(pasted, list(200 * boxes.transpose(0, 1)), 14, 1.0, 1, aligned=True)
    torch.testing.assert_close(again.transpose(0, 1), crops, atol=0.01, rtol=0)


def test_ious_are_torchvisions():
    torch.manual_seed(0)
    a, b = random_boxes(5), random_boxes(6) / 3
    for generalized, reference in ((False, ops.box_iou), (True, ops.generalized_box_iou)):
        torch.testing.assert_close(box_iou(a[:, None], b, generalized=generalized), reference(a, b))


def test_boxes_are_tight_and_an_empty_mask_gives_zeros():
    masks = torch.zeros(3, 6, 9, dtype=torch.bool)
    masks[0, 1, 2] = masks[0, 4, 8] = masks[1, 0, 0] = True
    assert mask_boxes(masks).tolist() == [[2, 1, 9, 5], [0, 0, 1, 1], [0, 0, 0, 0]]


def test_pick_indexes_each_image_by_its_own_row():
    values = torch.arange(6).view(2, 3)
    assert pick(values, torch.tensor([[2, 0], [1, 1]])).tolist() == [[2, 0], [4, 4]]
