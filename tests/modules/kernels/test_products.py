import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from modules import layers
from modules.kernels import fast_paths, fused, staged
from modules.kernels.convolution import convolution
from modules.kernels.layout import Pooling
from modules.kernels.linear import linear
from modules.kernels.matmul import batched_product
from modules.kernels.transforms import MAX_FOURIER_TILE, Method, transform

widths = st.sampled_from([1, 3, 16, 37, 64, 100, 263])


def assert_same_function(fast, plain, *inputs):
    """Outputs and gradients, to 1e-4 of the norm."""
    out, expected = fast(*inputs), plain(*inputs)
    inputs = [x for x in inputs if x.requires_grad]
    grad = torch.randn_like(expected)
    pairs = [(out, expected), *zip(*(torch.autograd.grad(y, inputs, grad) for y in (out, expected)), strict=True)]
    for actual, wanted in pairs:
        assert actual.shape == wanted.shape and (actual - wanted).norm() <= 1e-4 * wanted.norm()


def randn(*shape):
    return torch.randn(shape, requires_grad=True)


@given(st.integers(1, 3), st.sampled_from([1, 5, 6, 7, 311]), st.one_of(widths, st.just(530)), widths, st.booleans())
def test_batched_product_writes_only_its_output(batches, rows, columns, depth, transposed):
    a = torch.randn(batches, depth, rows).mT if transposed else torch.randn(batches, rows, depth)
    b, room = torch.randn(batches, depth, columns), torch.ones(batches, rows + 1, columns + 70)
    batched_product(a, b, room[:, :rows, :columns], add=transposed)
    expected = F.pad(a @ b + transposed, (0, 70, 0, 1), value=1)
    torch.testing.assert_close(room, expected, atol=1e-4, rtol=1e-4)


@given(st.integers(2, MAX_FOURIER_TILE), st.integers(2, 9))
def test_transforms_correlate(tile, kernel):
    d, g = np.random.default_rng(0).normal(size=tile + kernel - 1), np.random.default_rng(1).normal(size=kernel)
    inputs, weights, outputs = transform(tile, kernel)
    np.testing.assert_allclose(outputs.T @ ((weights @ g) * (inputs @ d)), np.correlate(d, g), atol=1e-10)


@settings(max_examples=60)
@given(st.data(), st.integers(1, 5), widths, widths, st.sampled_from([2, 3, 5, 8]), st.integers(1, 12), st.booleans())
def test_convolution_equals_torchs(monkeypatch, data, images, inputs, outputs, kernel, tile, is_fused):
    pad, method = data.draw(st.integers(0, kernel - 1)), Method(tile, is_fused or tile == 1)
    height, width = (data.draw(st.integers(max(1, kernel - 2 * pad), 13)) for _ in range(2))
    torch.set_num_threads(data.draw(st.integers(1, 3)))
    tiles = data.draw(st.sampled_from([1, 7, 1000]))
    monkeypatch.setattr(staged, "CHUNK_BYTES", 1)
    monkeypatch.setattr(staged, "CHUNK_TILES", tiles)
    monkeypatch.setattr(fused, "GROUP_TILES", (tiles, tiles))
    assert_same_function(
        lambda x, w, b: convolution(x, w, b, pad, method),
        lambda x, w, b: F.conv2d(x, w, b, padding=pad),
        randn(images, inputs, height, width).requires_grad_(tile > 1),
        randn(min(outputs, 7000 // inputs), inputs, kernel, kernel),
        randn(min(outputs, 7000 // inputs)),
    )


@pytest.mark.parametrize("is_fused", [True, False])
def test_convolution_and_pooling_have_second_derivatives(is_fused):
    x, w, b = (torch.randn(s, dtype=torch.float64, requires_grad=True) for s in [(2, 2, 5, 4), (2, 2, 3, 3), (2,)])
    rows, columns = layers.FractionalMaxPool2d(1.4).draw(2, (5, 4), x.device)
    pooling = Pooling(rows.spans, columns.spans, columns.widest, slope=0.3)
    for check in torch.autograd.gradcheck, torch.autograd.gradgradcheck:
        assert check(lambda *args: convolution(*args, 1, Method(2, is_fused), pooling), (x, w, b))


@given(widths, widths, widths)
def test_linear_equals_torchs(rows, inputs, outputs):
    assert_same_function(linear, F.linear, randn(rows, inputs), randn(outputs, inputs), randn(outputs))


@pytest.mark.parametrize(
    "options",
    [{}, {"padding": 1}, {"padding": "same"}, {"padding": (1, 0)}, {"stride": 2}, {"dilation": 2}, {"groups": 2},
     {"padding": 1, "padding_mode": "reflect"}, {"padding": 4}],
)  # fmt: skip
def test_conv2d_is_a_drop_in(options):
    ours, stock = layers.Conv2d(128, 128, 3, **options), torch.nn.Conv2d(128, 128, 3, **options)
    stock.load_state_dict(ours.state_dict())
    assert_same_function(ours, stock, randn(16, 128, 12, 12))


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="an x86 path")
def test_one_switch_turns_the_convolution_kernel_off():
    layer, x = layers.Conv2d(128, 128, 3), randn(16, 128, 14, 14)
    assert layer(x).grad_fn.name() == "_ConvolutionBackward"
    with fast_paths(False):
        assert layer(x).grad_fn.name() == "ConvolutionBackward0"
