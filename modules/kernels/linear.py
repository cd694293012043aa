"""`F.linear` on this package's matrix product."""

from typing import Any

import torch
from llvmlite import binding
from torch import Tensor

from modules.kernels.matmul import batched_product

# Torch's matrix products come from Intel's MKL, which leaves much of an AMD core idle.
BEATS_TORCH = binding.get_host_cpu_name().startswith("znver") and torch.backends.mkl.is_available()


def _times(a: Tensor, b: Tensor) -> Tensor:
    if torch.is_grad_enabled():  # create_graph=True needs operations that autograd can follow
        return a @ b
    out = a.new_empty(len(a), b.shape[1])
    batched_product(a[None], b.contiguous()[None], out[None])
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _times(weight, x.T).T.clone(memory_format=torch.contiguous_format)  # x is the cheaper one to transpose

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (x, weight), (wants_x, wants_weight) = ctx.saved_tensors, ctx.needs_input_grad
        return _times(grad, weight) if wants_x else None, _times(grad.T, x) if wants_weight else None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """For x of (N, features)."""
    out = _Linear.apply(x, weight)
    return out if bias is None else out.add_(bias)
