import pytest
import torch

from conn_mask_rcnn.connectivity import N4, N8, N12, SEG, connectivity_loss, mask_to_cube

MASKS = torch.zeros(2, 64, 64, dtype=torch.bool)
MASKS[0, 8:30, 8:30] = True  # the second has no object
PERFECT = 40 * mask_to_cube(MASKS).float() - 20


@pytest.mark.parametrize("neighborhood", [N4, N8, N12, SEG], ids=lambda n: n.name)
def test_the_loss_is_the_mean_cross_entropy_over_pixels_and_links(neighborhood):
    logits = torch.randn(2, len(neighborhood), 64, 64, generator=torch.manual_seed(0))
    p, y = logits.sigmoid(), mask_to_cube(MASKS, neighborhood).float()
    expected = -(y * p.log() + (1 - y) * (1 - p).log()).mean((1, 2, 3))
    torch.testing.assert_close(connectivity_loss(logits, MASKS, neighborhood), expected)


def test_a_perfect_cube_costs_nothing_even_without_an_object():
    assert connectivity_loss(PERFECT, MASKS, iou_weight=1, edge_weight=5).max() < 1e-4


def test_the_iou_term_costs_about_its_weight_when_the_object_is_missed():
    missed = torch.full_like(PERFECT, -20)
    extra = connectivity_loss(missed, MASKS, iou_weight=2) - connectivity_loss(missed, MASKS)
    assert extra.tolist() == pytest.approx([2, 0], abs=0.03)


def test_the_edge_weight_makes_a_mistake_at_the_outline_dearer():
    def cost(y, x):
        logits = PERFECT.clone()
        logits[0, :, y, x] *= -1
        return connectivity_loss(logits, MASKS, edge_weight=5)[0]

    assert cost(20, 30) > 2 * cost(60, 60)


def test_huge_half_precision_logits_give_finite_gradients():
    logits = (-1000 * PERFECT).bfloat16().requires_grad_()
    connectivity_loss(logits, MASKS, iou_weight=1).sum().backward()
    assert logits.grad.isfinite().all() and logits.grad.any()
