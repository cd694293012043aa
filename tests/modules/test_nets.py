import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from modules import layers
from modules.custom import CustomNet
from modules.dcti import DCTINet
from modules.fmp import FMPNet
from modules.maxout import MaxoutNet
from tests.support import MAXOUT

CIFAR = {"image_shape": (3, 32, 32), "num_classes": 10}
SMALL_MAXOUT = {key: MAXOUT["init_args"][key] for key in ("conv", "dense")}


def of_kind(model, kind):
    return [layer for layer in model.modules() if isinstance(layer, kind)]


@pytest.mark.parametrize(
    "ratio, field, outputs",
    [(2**0.5, 36, [25, 17, 11, 7, 4, 2]), (2 ** (1 / 3), 94, [74, 58, 45, 35, 27, 21, 16, 12, 9, 6, 4, 2])],
)
def test_fmp_sizes_are_the_papers(ratio, field, outputs):
    model = FMPNet(width=1, depth=len(outputs), ratio=ratio, **CIFAR)
    assert model.net.field.height == field
    assert [pool.output_size[0] for pool in of_kind(model, layers.FractionalMaxPool2d)] == outputs


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 5))
def test_fmp_raises_its_ratio_to_fit_any_image(height, width, depth):
    model = FMPNet(width=1, depth=depth, image_shape=(2, height, width), num_classes=3)
    assert model(torch.randn(2, 2, height, width)).shape == (2, 3)
    assert height <= model.net.field.height <= max(25, 1.4 * height)


def test_the_max_pool_baseline_is_the_stock_net():
    model, x = FMPNet(width=3, depth=4, pooling="max2x2", **CIFAR), torch.randn(2, 3, 32, 32)
    y, convs = F.pad(x, (7, 8, 7, 8)), of_kind(model, nn.Conv2d)
    for n, conv in enumerate(convs):
        y = F.leaky_relu(F.conv2d(y, conv.weight, conv.bias), 0.333)
        y = F.max_pool2d(y, 2) if n < 4 else y
    torch.testing.assert_close(model(x), model.net.output(y.flatten(1)))


def test_fmp_initialisation_and_dropout_schedule():
    model = FMPNet(width=10, depth=6, dropout=0.7, **CIFAR)
    for layer, fans in (model.net.conv2, 40 + 2 * 20), (model.net.conv7, 240 + 4 * 70), (model.net.conv8, 70 + 80):
        assert layer.weight.abs().max().item() == pytest.approx(math.sqrt(6 / fans), rel=0.01) and not layer.bias.any()
    assert [layer.kept for layer in of_kind(model, layers.ChannelDropout)] == [10, 18, 24, 28, 30, 30, 28, 24]


def test_maxout_is_the_papers_order_of_operations():
    model, x = MaxoutNet(untied_bias=True, **SMALL_MAXOUT, **CIFAR).eval(), torch.randn(2, 3, 32, 32) * 100
    net = model.net
    nn.init.normal_(net.bias1.bias)
    y = (F.conv2d(x, net.conv1.weight, padding=1) + net.bias1.bias).view(2, 4, 2, 32, 32).amax(2)
    y = F.linear(F.max_pool2d(y, 2).flatten(1), *net.dense2.parameters()).view(2, 16, 3).amax(2)
    torch.testing.assert_close(model(x), net.output(y))
    assert [(d.p, d.rescale) for d in of_kind(model, layers.Dropout)] == [(0.2, False), (0.5, True), (0.5, True)]
    assert 0.0049 < net.dense2.weight.abs().max() <= 0.005


@pytest.mark.parametrize(
    "options, filters, units",
    [({"activation": "pooled_relu"}, 48, 16), ({"activation": "tanh"}, 16, 16),
     ({"activation": "relu", "pieces_as_units": True}, 48, 48)],
)  # fmt: skip
def test_maxout_ablations(options, filters, units):
    net = MaxoutNet(**SMALL_MAXOUT, **options, **CIFAR).net
    assert (net.dense2.out_features, net.output.in_features) == (filters, units)


def test_dcti_is_the_papers_table():
    model, sides = DCTINet(**CIFAR).eval(), []
    for conv in of_kind(model, nn.Conv2d):
        conv.register_forward_hook(lambda _, __, out: sides.append(tuple(out.shape[1:3])))
    model(torch.randn(1, 3, 32, 32))
    assert sides == [(64, 32)] * 2 + [(128, 16)] * 2 + [(256, 8)] * 3 + [(512, 4)] * 2 + [(512, 2)]
    assert [layer.p for layer in of_kind(model, layers.Dropout)] == [0.3] * 4 + [0.4] * 5 + [0, 0.5]
    assert sum(p.numel() for p in model.parameters() if p.dim() > 1) == 7_637_696  # the paper's 7.63 M


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "tanh", "maxout", "pooled_relu"])
@pytest.mark.parametrize("pooling", ["fmp", "max2x2", "max3x3", "stochastic"])
@pytest.mark.parametrize(
    "family, options", [(FMPNet, {"width": 6, "depth": 3}), (DCTINet, {"width": 4}), (MaxoutNet, SMALL_MAXOUT)]
)
def test_every_family_takes_every_part(family, options, pooling, activation):
    model = family(pooling=pooling, activation=activation, image_shape=(1, 13, 9), num_classes=3, **options)
    F.cross_entropy(model(torch.randn(6, 1, 13, 9)), torch.arange(6) % 3).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())
    assert bool(of_kind(model, layers.FractionalMaxPool2d)) == (pooling == "fmp")
    assert bool(of_kind(model, layers.Maxout)) == (activation in ("maxout", "pooled_relu"))


@pytest.mark.parametrize(
    "net, message", [(nn.Linear(5, 10), "cannot take a batch"), (nn.Flatten(), r"gave \(2, 3072\)")]
)
def test_a_custom_net_of_the_wrong_shape_is_refused(net, message):
    with pytest.raises(ValueError, match=message):
        CustomNet(net, **CIFAR)
