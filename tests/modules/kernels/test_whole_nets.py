"""Whole nets are compared in float64, since in float32 a near-tie can flip a maximum."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from modules.compact import CompactNet
from modules.dcti import DCTINet
from modules.fmp import FMPNet
from modules.kernels import fast_paths
from modules.kernels.transforms import Method
from modules.layers import affine, shared_draws
from modules.maxout import MaxoutNet
from tests.support import MAXOUT

pytestmark = pytest.mark.usefixtures("kernels_at_any_size")


def assert_paths_agree(model, x):
    model.double()
    for name, parameter in model.named_parameters():
        if "bias" in name:  # so that the background is not zero
            torch.nn.init.normal_(parameter, std=0.1)
    if hasattr(model.net, "whitening"):
        model.net.whitening.fit(x)
    results, state = [], copy.deepcopy(model.state_dict())
    for fast in True, False:
        model.load_state_dict(state)
        torch.manual_seed(1)
        with fast_paths(fast):
            out = model.train()(x)
            with shared_draws(model, 2), torch.no_grad():
                results.append([out, model.eval()(x)])
        results[-1] += torch.autograd.grad(out.square().sum(), list(model.parameters()))
    torch.testing.assert_close(*results, atol=1e-9, rtol=1e-7)


@given(
    st.sampled_from(["random", "pseudorandom"]),
    st.sampled_from(["overlapping", "disjoint", "extended"]),
    st.sampled_from(["leaky_relu", "maxout", "pooled_relu", "tanh"]),
    st.lists(st.tuples(*[st.integers(0, 43)] * 2, *[st.integers(0, 20)] * 2), min_size=1, max_size=3),
)
def test_the_active_window_follows_each_image(sequence, windows, activation, boxes):
    options = {"sequence": sequence, "windows": windows, "activation": activation, "ratio": 2 ** (1 / 3)}
    model = FMPNet(width=2, depth=9, dropout=0.3, image_shape=(2, 44, 44), num_classes=3, **options)
    x, seen = torch.zeros(len(boxes), 2, 44, 44, dtype=torch.float64), []
    for image, (top, left, height, width) in zip(x, boxes, strict=True):
        image[:, top : top + height, left : left + width].normal_()
    pooled = model.net.conv1.pooled
    model.net.conv1.pooled = lambda x, *regions: seen.append(x.shape[2]) or pooled(x, *regions)
    assert_paths_agree(model, x)
    assert seen[0] <= 24 < 44 <= model.net.field.height


def test_a_hook_sees_its_layers_whole_output():
    model, seen = FMPNet(image_shape=(1, 8, 8), num_classes=3), []
    model.net.conv1.register_forward_hook(lambda _, inputs, out: seen.append(out.shape))
    model(torch.randn(2, 1, 8, 8))
    assert seen == [(2, 32, 35, 35)]


@pytest.mark.parametrize(
    "family, options",
    [(FMPNet, {"width": 3, "depth": 5}), (DCTINet, {"width": 3}), (DCTINet, {"width": 2, "pooling": "fmp"}),
     (FMPNet, {"width": 3, "depth": 5, "batch_norm": True}), (FMPNet, {"width": 2, "depth": 7, "whiten": True}),
     (CompactNet, {"blocks": ((3, 4), (5,)), "whiten": True}),
     (MaxoutNet, {"conv": MAXOUT["init_args"]["conv"], "dense": MAXOUT["init_args"]["dense"], "untied_bias": True})],
)  # fmt: skip
@pytest.mark.parametrize("is_fused", [True, False])
def test_every_family_with_every_convolution_tiled(monkeypatch, family, options, is_fused):
    monkeypatch.setattr(affine, "best_method", lambda *shapes: Method(3, is_fused))
    assert_paths_agree(family(image_shape=(3, 16, 11), num_classes=4, **options), torch.randn(5, 3, 16, 11).double())
