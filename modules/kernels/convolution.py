"""Convolution on the CPU as: transform tiles, one matrix product for each frequency, transform back."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.grad import conv2d_input, conv2d_weight

from modules.kernels.fused import Fused
from modules.kernels.layout import Pooling, empty_image, nhwc
from modules.kernels.max_pool import max_pool, unpool_with_graph
from modules.kernels.staged import Staged
from modules.kernels.transforms import Method


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, pad: int, method: Method, pooling: Pooling | None
    ) -> Tensor:
        source, taps = nhwc(x), weight.permute(2, 3, 0, 1)
        ctx.save_for_backward(x, weight)
        ctx.pad, ctx.pooling = pad, pooling
        ctx.shape = len(x), len(weight), *(n + 2 * pad - len(taps) + 1 for n in x.shape[2:])
        work = (
            Fused(source, taps, pad, method.tile, pooling) if method.fused else Staged(source, taps, pad, method.tile)
        )
        out = empty_image(x, *ctx.shape[:2], *(pooling.size if pooling else ctx.shape[2:]))
        work.forward(source, taps, x.new_zeros(len(weight)) if bias is None else bias, nhwc(out))
        ctx.work = work
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        if torch.is_grad_enabled():  # create_graph=True needs operations that autograd can follow
            if ctx.pooling:
                grad = unpool_with_graph(grad, ctx.pooling, ctx.work.winner, ctx.shape)
            grad_x = conv2d_input(x.shape, weight, grad, padding=ctx.pad)
            grad_weight = conv2d_weight(x, weight.shape, grad, padding=ctx.pad)
            grad_bias = grad.sum((0, 2, 3))
        else:
            grad_x = empty_image(x, *x.shape) if wanted[0] else x
            target = nhwc(grad_x) if wanted[0] else None
            taps, grad_bias = ctx.work.backward(nhwc(x), weight.permute(2, 3, 0, 1), nhwc(grad), target)
            grad_weight = taps.permute(2, 3, 0, 1)
        return tuple(
            g if w else None for g, w in zip((grad_x, grad_weight, grad_bias, *[None] * 3), wanted, strict=True)
        )


def convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, pad: int, method: Method, pooling: Pooling | None = None
) -> Tensor:
    """`F.conv2d` with stride 1 and a square kernel, and then any max-pooling. A tile of 1 gives x no gradient."""
    if pooling is None or method.fused:
        return _Convolution.apply(x, weight, bias, pad, method, pooling)
    return max_pool(_Convolution.apply(x, weight, bias, pad, method, None), pooling)
