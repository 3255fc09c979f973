import torch
from torch import nn

from conn_mask_rcnn.networks.layers import ASPP, NonLocalBlock, bilinear_deconv, resize

X = torch.randn(2, 8, 5, 7, generator=torch.manual_seed(0))


def test_the_non_local_block_starts_as_the_identity_and_can_leave_it():
    block = NonLocalBlock(8)
    assert torch.equal(block(X), X)
    block(X).square().sum().backward()
    assert block.w_z.weight.grad.any()


def test_the_non_local_block_follows_the_papers_equations():
    block = NonLocalBlock(8)
    nn.init.normal_(block.w_z.weight)
    theta, phi, g = block.theta_phi_g(X).flatten(2).chunk(3, dim=1)
    f = torch.einsum("nci,ncj->nij", theta / 4**0.5, phi).exp()
    y = torch.einsum("nij,ncj->nci", f / f.sum(2, keepdim=True), g)
    torch.testing.assert_close(block(X), block.w_z(y.reshape(2, 4, 5, 7)) + X)


def test_aspp_sums_branches_that_look_6_12_18_and_24_pixels_away():
    torch.manual_seed(0)
    pixels = torch.randn(1, 2, 61, 61, requires_grad=True)
    ASPP(2, 16, 1).eval()(pixels)[0, 0, 30, 30].backward()
    assert (pixels.grad[0, 0, 30].nonzero().flatten() - 30).tolist() == list(range(-24, 25, 6))


def test_a_deconvolution_starts_as_bilinear_upsampling():
    inner = (..., slice(1, -1), slice(1, -1))
    torch.testing.assert_close(bilinear_deconv(8)(X)[inner], resize(X, (10, 14))[inner])
