import numpy as np
import pytest
import torch

from conn_mask_rcnn import Predictor
from conn_mask_rcnn.networks.build import build_network
from conn_mask_rcnn.networks.structures import UNOWNED, Batch
from tests.tiny import tiny_config


def losses_of(label, grouping_only):
    torch.manual_seed(0)
    network = build_network(tiny_config("zoo/instances"))
    labels = torch.zeros(1, 64, 64, dtype=torch.uint8)
    labels[:, 16:48, 16:48] = label
    flags = torch.tensor([False]), torch.tensor([grouping_only])
    losses = network.losses(Batch(255 * torch.rand(1, 3, 64, 64), labels, None, *flags))
    return {name for name, loss in losses.items() if loss > 0}


def test_a_crowd_teaches_only_the_mask_and_a_grouping_set_all_but_the_mask():
    everything = losses_of(1, grouping_only=False)
    assert losses_of(UNOWNED, grouping_only=False) == {"loss_connectivity"}
    assert losses_of(1, grouping_only=True) == everything - {"loss_connectivity"} != everything


@pytest.mark.parametrize("eager", [False, True])
def test_a_higher_threshold_leaves_instances_out_with_their_pixels(eager, trained, scenes):
    photos = sorted((scenes / "images").iterdir())
    predictor = Predictor(trained("instances"), device="cpu", eager=eager)
    found = predictor(photos)
    assert all(np.array_equal(each.masks.sum(0), each.mask) for each in found)
    photo, whole = max(zip(photos, found, strict=True), key=lambda pair: len(pair[1].masks))
    predictor.score_threshold = float(whole.scores[:2].mean())
    best = predictor(photo)
    assert best.scores.tolist() == whole.scores[:1].tolist()
    assert np.array_equal(best.masks[0], best.mask)
    assert (best.mask != whole.masks[0]).sum() < 0.15 * best.mask.sum()
