import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from modules.layers.stack import Stack

pytestmark = pytest.mark.usefixtures("kernels_at_any_size")
ACTIVATIONS = st.sampled_from([nn.ReLU(), nn.LeakyReLU(0.3), nn.LeakyReLU(1.0), nn.Hardswish(), nn.Tanh()])


def both_forms(channels, activation):
    stock = nn.Sequential(nn.BatchNorm2d(channels), activation)
    for parameter in stock.parameters():
        nn.init.normal_(parameter, std=2)
    return Stack(*copy.deepcopy(stock)), stock.double()


@given(st.tuples(st.integers(2, 40), st.integers(1, 70), st.integers(2, 9), st.integers(1, 9)), ACTIVATIONS)
def test_values_gradients_and_running_statistics_equal_torchs(shape, activation):
    torch.manual_seed(0)
    x, grad, results = torch.randn(shape) + 20, torch.randn(shape), []  # far from 0, where squares would cancel
    for net in both_forms(shape[1], activation):
        source = x.to(net[0].weight.dtype).requires_grad_()
        out = net(source)
        results.append([out, *torch.autograd.grad(out, [source, *net.parameters()], grad), *net.buffers()])
    assert isinstance(activation, nn.Tanh) or "_BatchNorm" in results[0][0].grad_fn.name() or activation.negative_slope
    for ours, stock in zip(*results, strict=True):
        assert (ours.double() - stock).norm() <= 1e-4 * stock.double().norm()


def test_second_derivatives_and_nan():
    ours, _ = both_forms(3, nn.Hardswish())
    x = torch.randn(4, 3, 2, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(ours.double(), x)
    x.detach()[0, 1, 0, 0] = torch.nan
    assert ours(x).isnan().all(dim=(0, 2, 3)).tolist() == [False, True, False]
