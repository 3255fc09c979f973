import pytest
import torch

from conn_mask_rcnn.networks.build import build_network
from conn_mask_rcnn.networks.grouping import Grouping, Groups, pick_groups
from conn_mask_rcnn.networks.proposals import pick_seeds
from conn_mask_rcnn.networks.ranking import rank_mask_logits
from conn_mask_rcnn.networks.regions import box_iou
from conn_mask_rcnn.networks.structures import UNOWNED, Batch
from tests.tiny import scores_of, tiny_config


def test_it_overfits_a_few_images(trained):
    scores = scores_of(trained("instances").parent)
    assert scores["map_r_50"] > 80 and scores["max_f"] > 90


@pytest.mark.parametrize("label", [0, 1, UNOWNED], ids=["empty", "filled", "crowd"])
@pytest.mark.parametrize("head", ["dividing", "grouping", "regions"])
def test_every_parameter_gets_a_finite_gradient_whatever_the_labels(label, head):
    network = build_network(tiny_config("zoo/instances", "", "MODEL.INSTANCES.HEAD", head))
    labels = torch.full((2, 64, 64), label, dtype=torch.uint8)
    batch = Batch(255 * torch.rand(2, 3, 64, 64), labels, None, torch.tensor([True, False]))
    sum(network.losses(batch).values()).backward()
    # Distributed training also needs that no parameter is left out.
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.requires_grad)


def test_a_repeated_mask_drops_below_a_weaker_but_new_one():
    masks = torch.full((1, 3, 16, 16), -5.0)
    masks[0, :2, :8] = masks[0, 2, 8:] = 5
    scores, order = rank_mask_logits(masks, torch.tensor([[0.8, 0.9, 0.3]]))
    assert order.tolist() == [[1, 2, 0]]
    assert scores[0, :2].tolist() == pytest.approx([0.9, 0.3])


def test_seeds_pass_over_cells_of_an_object_that_has_one():
    boxes = torch.tensor([[[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.48], [0.6, 0.6, 1, 1]]])
    overlaps = box_iou(boxes[:, :, None], boxes[:, None])
    assert pick_seeds(torch.tensor([[0.9, 0.8, 0.3]]), overlaps, 2).tolist() == [[0, 2]]


def test_each_of_many_groups_gets_one_seed_even_where_scores_tie():
    owners = torch.arange(60) // 3
    links = torch.where(owners[:, None] == owners, 9.0, -9.0)[None]
    scores, seeds = pick_groups(Groups([Grouping(links, None)], None, torch.ones(1, 60)), 32)
    assert sorted(owners[seeds[scores > 0.3]].tolist()) == list(range(20))


def test_a_photo_pays_only_for_the_instances_that_score():
    network = build_network(
        tiny_config("zoo/instances", "", "MODEL.INSTANCES.HEAD", "grouping")
    ).eval()
    images = 255 * torch.rand(1, 3, 64, 64)
    whole, cut = network(images), network(images, torch.tensor(2.0))
    assert (whole.instances.shape[1], cut.instances.shape[1]) == (4, 1)
    assert (cut.instances - whole.instances).abs().amax((2, 3)).min() < 1e-4
