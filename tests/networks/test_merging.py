import pytest
import timm
import torch

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.networks.merging import check_mergeable, merged_features


def vit(size=64):
    return timm.create_model("test_vit", features_only=True, img_size=size, out_indices=(0, 2, -1))


def test_without_merges_it_gives_timms_features():
    body, pixels = vit().eval(), torch.randn(2, 3, 64, 64)
    torch.testing.assert_close(merged_features(body, pixels, 0), body(pixels), atol=1e-4, rtol=0)


def test_the_uniform_windows_merge_and_share_what_they_gain():
    body, pixels = vit().eval(), 5 * torch.randn(1, 3, 64, 64)
    pixels[..., 32:, :32] = 5
    first, _, last = merged_features(body, pixels, 0.25)
    spread = (last - first).unfold(2, 2, 2).unfold(3, 2, 2).std((-2, -1)).amax(1)
    assert (spread < 1e-5).tolist() == [[[False, False], [True, False]]]


def test_what_cannot_merge_is_refused():
    for body in (vit(48), timm.create_model("test_resnet", features_only=True)):
        with pytest.raises(UserError, match="MERGE needs"):
            check_mergeable(body, 0.5)
