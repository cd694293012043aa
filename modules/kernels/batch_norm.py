"""Batch norm in training, and the activation after it, in two passes each way on the CPU.

A map is read as lines of several whole pixels, so that narrow layers fill the vectors too. Each block of lines has
its own sums, which keeps float32 accurate and the result independent of the thread count.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from numpy import ndarray
from torch import Tensor

from modules.kernels.jit import helper, kernel
from modules.kernels.layout import empty_image, nhwc

BLOCK, LINE = 128, 512
HARDSWISH = -1.0  # in place of a leaky ReLU's slope


@helper
def _activation(z: Any, slope: Any, one: Any) -> tuple[Any, Any]:
    """Its value and its derivative."""
    zero, half = one - one, one / (one + one)
    if slope < zero:
        ramp = z * (half / (one + one + one))
        gate = zero if ramp <= -half else one if ramp >= half else ramp + half
        return z * gate, gate + ramp if abs(ramp) < half else gate
    gate = one if z > zero else slope
    return z * gate, gate


@kernel
def _moments(x: ndarray, origin: ndarray, sums: ndarray) -> None:
    for block in prange(len(sums)):
        first, second = sums[block, 0], sums[block, 1]
        top = int(np.int64(block)) * BLOCK
        for i in range(top, min(len(x), top + BLOCK)):
            line = x[i]
            for k in range(len(origin)):
                offset = line[k] - origin[k]
                first[k] += offset
                second[k] += offset * offset


@kernel
def _apply(x: ndarray, terms: ndarray, slope: float, out: ndarray) -> None:
    mean, gain, bias, leak, one = terms[0], terms[1], terms[2], x.dtype.type(slope), x.dtype.type(1)
    for i in prange(len(x)):
        line, target = x[i], out[i]
        for k in range(len(mean)):
            target[k] = _activation((line[k] - mean[k]) * gain[k] + bias[k], leak, one)[0]


@kernel
def _gradient_sums(x: ndarray, grad: ndarray, terms: ndarray, slope: float, sums: ndarray) -> None:
    mean, gain, bias, leak, one = terms[0], terms[1], terms[2], x.dtype.type(slope), x.dtype.type(1)
    for block in prange(len(sums)):
        first, second = sums[block, 0], sums[block, 1]
        top = int(np.int64(block)) * BLOCK
        for i in range(top, min(len(x), top + BLOCK)):
            line, given = x[i], grad[i]
            for k in range(len(mean)):
                offset = line[k] - mean[k]
                inner = given[k] * _activation(offset * gain[k] + bias[k], leak, one)[1]
                first[k] += inner
                second[k] += inner * offset


@kernel
def _gradient(x: ndarray, grad: ndarray, terms: ndarray, slope: float, means: ndarray, out: ndarray) -> None:
    mean, gain, bias, leak, one = terms[0], terms[1], terms[2], x.dtype.type(slope), x.dtype.type(1)
    level, tilt = means[0], means[1]
    for i in prange(len(x)):
        line, given, target = x[i], grad[i], out[i]
        for k in range(len(mean)):
            offset = line[k] - mean[k]
            inner = given[k] * _activation(offset * gain[k] + bias[k], leak, one)[1]
            target[k] = (inner - level[k] - tilt[k] * offset) * gain[k]


def _lines(x: Tensor) -> Tensor:
    pixels = math.gcd(x.numel() // x.shape[1], 2 ** max(0, (LINE // x.shape[1]).bit_length() - 1))
    return nhwc(x).view(-1, pixels * x.shape[1])


def _means(sums_of: Any, lines: Tensor, channels: int, *args: Any) -> Tensor:
    """(2, channels): the means of the two things that a kernel sums."""
    sums = lines.new_zeros(-(-len(lines) // BLOCK), 2, lines.shape[1])
    sums_of(lines, *args, sums)
    return sums.sum(0).view(2, -1, channels).sum(1) / (lines.numel() // channels)


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float, slope: float) -> tuple[Tensor, ...]:
        lines, channels, out = _lines(x), x.shape[1], empty_image(x, *x.shape)
        pixels = lines.shape[1] // channels
        origin = nhwc(x).view(-1, channels)[:: max(1, len(lines) * pixels // 61)].mean(0)  # near the mean
        offset, square = _means(_moments, lines, channels, origin.repeat(pixels))
        mean, variance = origin + offset, (square - offset * offset).clamp_(min=0)
        inverse = (variance + eps).rsqrt_()
        terms = torch.stack([mean, weight * inverse, bias]).repeat(1, pixels)
        _apply(lines, terms, slope, _lines(out))
        ctx.save_for_backward(x, weight, bias, terms, inverse)
        ctx.eps, ctx.slope = eps, slope
        ctx.mark_non_differentiable(mean, variance)
        return out, mean, variance

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, terms, inverse = ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True needs operations that autograd can follow
            inputs = [t if t.requires_grad else t.detach().requires_grad_() for t in (x, weight, bias)]
            z = F.batch_norm(inputs[0], None, None, inputs[1], inputs[2], training=True, eps=ctx.eps)
            out = F.hardswish(z) if ctx.slope == HARDSWISH else F.leaky_relu(z, ctx.slope)
            return *torch.autograd.grad(out, inputs, grad, create_graph=True), None, None
        lines, given, channels, out = _lines(x), _lines(grad), x.shape[1], empty_image(x, *x.shape)
        level, slant = _means(_gradient_sums, lines, channels, given, terms, ctx.slope)
        means = torch.stack([level, slant * inverse * inverse]).repeat(1, lines.shape[1] // channels)
        _gradient(lines, given, terms, ctx.slope, means, _lines(out))
        count = x.numel() // channels
        return out, slant * inverse * count, level * count, None, None


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float, slope: float) -> tuple[Tensor, Tensor, Tensor]:
    """The activated output for x (N, C, H, W), and the batch's mean and biased variance."""
    return _BatchNorm.apply(x, weight, bias, eps, slope)  # type: ignore[no-any-return]
