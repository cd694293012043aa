import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from modules import layers
from modules.kernels import fast_paths

pytestmark = pytest.mark.usefixtures("kernels_at_any_size")


@pytest.mark.parametrize("fast", [True, False])
@given(st.integers(4, 20), st.integers(4, 20), st.sampled_from([(2, 2), (3, 2), (4, 2), (3, 3), (2, 1)]))
def test_max_pool_equals_torchs_ceil_mode(fast, height, width, window):
    x = torch.randint(5, (2, 5, height, width)).float().requires_grad_()
    layer, expected = layers.MaxPool2d(*window), F.max_pool2d(x, *window, ceil_mode=True)
    with fast_paths(fast):
        out = layer(x)
        assert torch.equal(layer(x[..., :1, :1]), x[..., :1, :1])
    assert torch.equal(out, expected) and layer.sizes(height, width) == out.shape[2:]
    assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (out, expected)))


def test_stochastic_pooling_picks_in_proportion_and_averages_at_test():
    x, layer = torch.tensor([[1.0, 3.0], [0.0, -2.0]]).expand(4000, 1, 2, 2), layers.StochasticPool2d(2, 2)
    picks = layer(x)
    assert set(picks.unique().tolist()) == {1, 3} and (picks == 3).float().mean() == pytest.approx(0.75, abs=0.03)
    assert layer(torch.zeros(1, 1, 5, 5)).tolist() == [[[[0] * 3] * 3]]
    assert layer.eval()(x[:1]).item() == 2.5


@pytest.mark.parametrize("fast", [True, False])
@given(st.integers(1, 7), st.integers(1, 40), st.sampled_from([(), (3, 2)]))
def test_maxout_takes_adjacent_pieces(fast, pieces, units, space):
    x = torch.randint(4, (3, units * pieces, *space)).float()
    x[0, -1] = torch.nan
    x.requires_grad_()
    expected = torch.stack([x[:, j * pieces : (j + 1) * pieces].max(dim=1).values for j in range(units)], dim=1)
    with fast_paths(fast):
        out = layers.Maxout(pieces)(x)
    grad = torch.randn_like(out)
    torch.testing.assert_close(out, expected, equal_nan=True)
    assert torch.equal(*(torch.autograd.grad(y, x, grad)[0] for y in (out, expected)))


def test_maxout_layers():
    dense, conv, x = layers.MaxoutLinear(6, 4, 3), layers.MaxoutConv2d(2, 4, 3, 3, padding=1), torch.randn(5, 2, 6, 6)
    torch.testing.assert_close(dense(x), F.linear(x, *dense.parameters()).view(5, 2, 6, 4, 3).amax(4))
    torch.testing.assert_close(conv(x), F.conv2d(x, *conv.parameters(), padding=1).view(5, 4, 3, 6, 6).amax(2))
    assert torch.autograd.gradgradcheck(layers.Maxout(3), torch.randn(2, 6, dtype=torch.float64, requires_grad=True))


def test_max_norm_equals_renorm_and_survives_zero_rows_and_half_precision():
    weight = torch.randn(6, 3, 2, 2) * torch.tensor([0, 0.01, 0.1, 1, 10, 1000]).view(6, 1, 1, 1)
    expected, half = weight.renorm(2, 0, 0.9), weight.half()
    layers.max_norm_(weight, 0.9)
    layers.max_norm_(half, 0.9)
    torch.testing.assert_close(weight, expected)
    torch.testing.assert_close(half.float(), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("rescale, kept", [(True, 1.25), (False, 1.0)])
@pytest.mark.parametrize("shape", [(500, 201), (50, 7, 19, 15)])
def test_dropout(rescale, kept, shape):
    x, layer, results = torch.ones(shape, requires_grad=True), layers.Dropout(0.2, rescale), []
    for fast in True, False:
        torch.manual_seed(0)
        with fast_paths(fast):
            results += [out := layer(x), torch.autograd.grad(out.sum(), x)[0]]
    assert all(torch.equal(out, other) for other in results)
    assert out.unique().tolist() == [0, kept] and (out == 0).float().mean() == pytest.approx(0.2, abs=0.005)
    assert not torch.equal(out[0], out[1]) and not torch.equal(out, layer(x))
    assert torch.equal(layer.eval()(x), x)


@pytest.mark.parametrize("channels, p, kept", [(320, 0.33, 224), (64, 0.01, 64), (10, 0.3, 7)])
def test_channel_dropout_keeps_a_fixed_number_for_the_whole_batch(channels, p, kept):
    layer, x = layers.ChannelDropout(channels, p), torch.ones(3, channels, 2, 2)
    out = layer(x)
    assert out[0, :, 0, 0].sum() == kept and torch.equal(out, out[:1, :, :1, :1].expand_as(out))
    torch.testing.assert_close(layer.eval()(x), x * kept / channels)
