"""Without a GPU, the Triton kernels run in Triton's interpreter, and are compiled for two architectures."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from modules.kernels import fast_paths
from modules.layers import FractionalMaxPool2d
from modules.layers.pooling import max_pool_regions
from tests.support import finish, start

triton = pytest.importorskip("triton")
module = pytest.importorskip("modules.kernels.max_pool_triton")


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    st.tuples(st.integers(1, 2), st.sampled_from([1, 5, 70]), st.integers(2, 7), st.integers(2, 27)),
    st.sampled_from([1.1, 2**0.5, 2.6]),
    st.sampled_from(["overlapping", "disjoint", "extended"]),
    st.sampled_from([torch.float32, torch.float16, torch.bfloat16]),
    st.booleans(),
)
def compare_with_the_plain_form(shape, ratio, windows, dtype, shared):
    layer = FractionalMaxPool2d(ratio, sequence="random", windows=windows)
    rows, columns = layer.draw(1 if shared else shape[0], shape[2:], torch.device("cpu"))
    x = torch.randint(-4, 5, shape).to(dtype)  # with ties
    x[0, 0, 0, 0], x[-1, -1, -1] = torch.nan, -torch.inf
    x.requires_grad_()
    out = module.max_pool(x, rows.spans, columns.spans, (rows.widest, columns.widest))
    with fast_paths(False):
        expected = max_pool_regions(x, rows, columns)
    grad = torch.randint(1, 9, out.shape).to(dtype)
    pairs = [(y, *torch.autograd.grad(y, x, grad)) for y in (out, expected)]
    torch.testing.assert_close(*pairs, rtol=0, atol=0, equal_nan=True)


def test_the_interpreted_kernels_equal_the_plain_form():
    """In a process of its own, since Triton chooses its interpreter when it is imported."""
    script = f"import {__name__} as tests; tests.compare_with_the_plain_form(); print('equal')"
    assert finish(start(launcher=["-c", script], TRITON_INTERPRET="1")).endswith("equal\n")


@pytest.mark.parametrize("capability, dtype", [(80, "fp16"), (80, "bf16"), (90, "bf16"), (90, "fp32")])
def test_the_kernels_compile_without_atomics(monkeypatch, tmp_path, capability, dtype):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    sizes = {"TALLEST": 2, "WIDEST": 3, "COLUMNS": module.COLUMNS, "CHANNELS": module.CHANNELS, "WINDOWS": 128}
    for kernel in module.forward_kernel, module.backward_kernel:
        constants = {name: size for name, size in sizes.items() if name in kernel.arg_names}
        kinds = [f"*{dtype}", f"*{dtype}", "*u8", "*i64", "*i64", *["i32"] * 6, *["constexpr"] * len(constants)]
        source = ASTSource(kernel, dict(zip(kernel.arg_names, kinds, strict=True)), constants)
        code = triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm
        assert code["cubin"] and f"sm_{capability}" in code["ptx"] and "atom." not in code["ptx"]
