import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from modules.kernels import fast_paths
from modules.layers import FractionalMaxPool2d, shared_draws
from modules.layers.pooling import max_pool_regions
from modules.layers.regions import Regions, pseudorandom_boundaries
from tests.support import PROJECT

axis = st.integers(2, 20).flatmap(lambda n: st.tuples(st.just(n), st.integers(1, n - 1)))
variants = st.tuples(
    st.sampled_from(["random", "pseudorandom"]), st.sampled_from(["overlapping", "disjoint", "extended"])
)


@pytest.fixture(params=[True, False], ids=["kernel", "plain"])
def form(request):
    with fast_paths(request.param):
        yield request.param


def literal(x, rows, columns):
    out = x.new_empty(*x.shape[:2], rows.spans.shape[1], columns.spans.shape[1])
    for n in range(len(x)):
        for i, (top, bottom) in enumerate(rows.spans[n].tolist()):
            for j, (left, right) in enumerate(columns.spans[n].tolist()):
                out[n, :, i, j] = x[n, :, top:bottom, left:right].flatten(1).max(dim=1).values
    return out


@given(axis, axis, variants, st.sampled_from([1, 3, 32, 37]), st.booleans())
def test_equals_the_definition_with_ties(form, height, width, variant, channels, channels_last):
    x = torch.randint(-3, 3, (2, channels, height[0], width[0])).float()
    x = (x.contiguous(memory_format=torch.channels_last) if channels_last else x).requires_grad_()
    layer = FractionalMaxPool2d(None, (height[1], width[1]), *variant, generator=torch.Generator().manual_seed(1))
    out = layer(x)
    layer.generator.manual_seed(1)
    expected = literal(x, *layer.draw(2, x.shape[2:], x.device))
    grad = torch.randn_like(expected)
    assert torch.equal(out, expected)
    torch.testing.assert_close(torch.autograd.grad(out, x, grad), torch.autograd.grad(expected, x, grad))


@pytest.mark.parametrize("n, m", [(25, 18), (93, 74), (35, 25), (3, 2), (10, 7)])
def test_equals_torch_on_the_same_draw(form, n, m):
    x, u = torch.randn(5, 4, n, n, dtype=torch.float64, requires_grad=True), torch.rand(5, 1, 2, dtype=torch.float64)
    starts = (pseudorandom_boundaries(n - 2, m - 1, ((n - 2) * u[..., axis]).long()) for axis in (1, 0))
    out = max_pool_regions(x, *(Regions(torch.stack([s, s + 2], dim=2), 2) for s in starts))
    expected = F.fractional_max_pool2d(x, 2, m, _random_samples=u.expand(5, 4, 2).contiguous())
    assert torch.equal(out, expected)
    assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (out, expected)))


@pytest.mark.parametrize("windows", ["overlapping", "disjoint", "extended"])
def test_gradcheck(form, windows):
    layer, x = (
        FractionalMaxPool2d(1.5, windows=windows),
        torch.randn(2, 2, 6, 5, dtype=torch.float64, requires_grad=True),
    )
    with shared_draws(layer, 0):
        assert torch.autograd.gradcheck(layer, x) and torch.autograd.gradgradcheck(layer, x)


def test_the_kernel_is_the_default_on_cpu(form):
    out = FractionalMaxPool2d(1.5)(torch.randn(1, 1, 6, 6, requires_grad=True))
    assert (out.grad_fn.name() == "_MaxPoolBackward") == form


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_nan_and_infinity_propagate_from_every_cell(form, value):
    x = torch.full((49, 49), -torch.inf).fill_diagonal_(value).view(49, 1, 7, 7)
    out = FractionalMaxPool2d(1.4, windows="disjoint")(x)
    assert (out != -torch.inf).flatten(1).sum(1).tolist() == [1] * 49
    assert out.isnan().sum() == x.isnan().sum()


def test_regions_differ_by_image_and_not_by_channel_in_eval_too(form):
    out = FractionalMaxPool2d(2**0.5).eval()(torch.arange(625.0).view(25, 25).expand(16, 3, 25, 25))
    assert torch.equal(out[:, 0], out[:, 2]) and len(out.flatten(1).unique(dim=0)) > 8


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_the_draw_does_not_depend_on_the_dtype(form, dtype):
    x, outs = torch.randint(100, (8, 2, 93, 93)), []
    for each in dtype, torch.float32:
        torch.manual_seed(3)
        outs.append(FractionalMaxPool2d(2 ** (1 / 3))(x.to(each)))
    assert outs[0].dtype == dtype and torch.equal(outs[0].float(), outs[1])


def test_shapes(form):
    assert FractionalMaxPool2d((1.5, 3.0))(torch.randn(3, 12, 30)).shape == (3, 8, 10)
    assert FractionalMaxPool2d(2.5)(torch.randn(0, 3, 10, 10)).shape == (0, 3, 4, 4)
    x = torch.randn(2, 3, 40, 40)  # one window, too large for a one-byte place
    assert torch.equal(FractionalMaxPool2d(output_size=1)(x), x.amax((2, 3), keepdim=True))


@pytest.mark.parametrize(
    "arguments",
    [{}, {"ratio": 1}, {"ratio": 0.7}, {"ratio": 2, "output_size": 2}, {"output_size": 0}, {"output_size": 8},
     {"ratio": (2, 2, 2)}, {"ratio": 2, "windows": "wide"}],
)  # fmt: skip
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ValueError):
        FractionalMaxPool2d(**arguments)(torch.randn(1, 1, 8, 8))


def test_works_under_torch_func_and_export():
    layer, x = FractionalMaxPool2d(1.5, windows="disjoint"), torch.randn(2, 3, 9, 9)
    assert torch.func.grad(lambda x: layer(x).sum())(x).sum() == 2 * 3 * 36
    assert torch.export.export(layer, (x,)).module()(x).shape == (2, 3, 6, 6)


def test_the_layers_need_no_lightning_and_change_no_settings():
    code = """
import os, sys, torch
torch.set_num_threads(1)
before = dict(os.environ)
from modules.layers import FractionalMaxPool2d
FractionalMaxPool2d(1.5)(torch.randn(2, 2, 6, 6))
assert "lightning" not in sys.modules and torch.get_num_threads() == 1 and dict(os.environ) == before
"""
    subprocess.run(["env", "-u", "OMP_NUM_THREADS", sys.executable, "-c", code], cwd=PROJECT, check=True)
