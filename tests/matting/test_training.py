import numpy as np
import pytest
import torch

from conn_mask_rcnn.matting import training
from conn_mask_rcnn.matting.samples import SIDE, draw_sample
from conn_mask_rcnn.media.images import read_image
from conn_mask_rcnn.media.masks import read_binary_mask
from tests.samples import save


@pytest.fixture
def pairs(scenes, tmp_path):
    photo, mask = scenes / "images/00000.png", read_binary_mask(scenes / "masks/00000.png")
    empty = np.zeros_like(mask)
    return [
        (save(tmp_path / f"{index}.jpg", read_image(photo)), save(tmp_path / f"{index}.png", each))
        for index, each in enumerate((mask, mask, empty, ~empty))
    ]


def test_samples_are_in_range_and_their_priors_are_near_but_not_right(pairs):
    rng = np.random.default_rng(0)
    samples = [draw_sample(rng, pairs) for _ in range(60)]
    for field in (field for sample in samples for field in sample):
        assert field.shape[:2] == (SIDE, SIDE) and 0 <= field.min() <= field.max() <= 1.001
    assert 0.005 < np.mean([np.abs(sample.prior - sample.alpha) for sample in samples]) < 0.15


def test_overshooting_is_free_only_where_alpha_is_0_or_1():
    def loss(found, alpha):
        return training.matte_loss(*(torch.full((1, 1, 4, 4), v) for v in (found, alpha, 1.0)))

    assert loss(1.5, 1.0) == loss(-0.5, 0.0) == 0
    assert loss(1.5, 0.9) > loss(1.0, 0.9) > 0


def test_a_run_that_goes_on_from_its_checkpoint_ends_the_same(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_CHECKPOINT_PERIOD", 2)
    monkeypatch.setattr(training, "BATCH_SIZE", 2)
    whole, resumed = (training.train_matte_networks(pairs, 3, tmp_path / "a.pt") for _ in range(2))
    assert whole["fine"].head.weight.abs().max() > 0
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
