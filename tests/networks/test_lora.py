import torch
from torch import nn

from conn_mask_rcnn.networks.lora import add_lora, merge_lora


def test_updates_start_at_zero_train_alone_and_merge_into_plain_layers():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(9, 7), nn.Tanh(), nn.Linear(7, 5)), torch.randn(16, 9)
    before, original = model(x), {name: t.clone() for name, t in model.state_dict().items()}
    add_lora(model, rank=2)
    assert torch.equal(model(x), before)
    assert sum(p.numel() for p in model.parameters() if p.requires_grad) == 2 * (9 + 7 + 7 + 5)

    model(x).square().sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    adapted = model(x)
    assert not torch.allclose(adapted, before)

    merge_lora(model)
    torch.testing.assert_close(model(x), adapted)
    assert model.state_dict().keys() == original.keys()
    assert torch.equal(model[0].bias, original["0.bias"])
    assert torch.linalg.matrix_rank(model[0].weight - original["0.weight"], atol=1e-5) == 2


def test_the_low_rank_gradients_are_those_of_the_whole_weight():
    layer, inputs = nn.Linear(5, 7), torch.randn(2, 3, 5, requires_grad=True)
    add_lora(layer, 2)
    update = layer.parametrizations.weight[0]
    nn.init.normal_(update.up)
    outputs = layer(inputs), nn.Linear.forward(layer, inputs)
    fast, plain = (
        torch.autograd.grad(y.sin().sum(), [inputs, update.down, update.up]) for y in outputs
    )
    torch.testing.assert_close(fast, plain)
