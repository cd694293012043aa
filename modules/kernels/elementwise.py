"""Dropout's mask and the maximum over pieces, each as one pass over memory on the CPU."""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from modules.kernels.jit import kernel
from modules.kernels.layout import widened
from modules.kernels.simd import select

MAX_PIECES = 256


@kernel
def _mask(x: ndarray, bits: ndarray, threshold: int, scale: float, out: ndarray) -> None:
    kept, dropped, least = x.dtype.type(scale), x.dtype.type(0), np.int16(threshold)
    for i in prange(len(x)):
        out[i] = x[i] * (kept if bits[i] >= least else dropped)


class _Mask(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bits: Tensor, threshold: int, scale: float) -> Tensor:
        ctx.save_for_backward(bits)
        ctx.threshold, ctx.scale = threshold, scale
        out = x.new_empty(x.shape)
        _mask(x.contiguous().view(-1), bits.view(-1), threshold, scale, out.view(-1))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return _Mask.apply(grad, *ctx.saved_tensors, ctx.threshold, ctx.scale), None, None, None


def mask(x: Tensor, bits: Tensor, threshold: int, scale: float) -> Tensor:
    """x · (bits ≥ threshold) · scale, for contiguous int16 `bits` of x's shape."""
    return _Mask.apply(widened(x), bits, threshold, scale).to(x.dtype)


@kernel
def _largest(x: ndarray, pieces: int, out: ndarray, winner: ndarray) -> None:
    if pieces == 2:  # a constant stride lets the compiler use vectors
        for i in prange(len(out)):
            a, b = x[np.uint64(2) * i], x[np.uint64(2) * i + np.uint64(1)]
            wins = (b > a) | (b != b)
            out[i], winner[i] = (b if wins else a), wins
    else:
        for i in prange(len(out)):
            first = np.int64(i) * pieces
            best, place = x[first], np.int64(0)
            for piece in range(1, pieces):
                value = x[first + piece]
                wins = (value > best) | (value != value)
                best, place = select(wins, value, best), select(wins, piece, place)
            out[i], winner[i] = best, place


class _Largest(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out, winner = x.new_empty(x.shape[:-1]), x.new_empty(x.shape[:-1], dtype=torch.uint8)
        _largest(x.contiguous().view(-1), x.shape[-1], out.view(-1), winner.view(-1))
        ctx.save_for_backward(winner)
        ctx.shape = x.shape
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (winner,) = ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True needs operations that autograd can follow
            return grad.new_zeros(ctx.shape).scatter(-1, winner.long()[..., None], grad[..., None])
        out = grad.new_empty(ctx.shape)
        _route(grad.contiguous().view(-1), winner.view(-1), ctx.shape[-1], out.view(-1))
        return out


@kernel
def _route(grad: ndarray, winner: ndarray, pieces: int, out: ndarray) -> None:
    zero = grad.dtype.type(0)
    if pieces == 2:
        for i in prange(len(grad)):
            given = grad[i]
            out[np.uint64(2) * i] = zero if winner[i] else given
            out[np.uint64(2) * i + np.uint64(1)] = given if winner[i] else zero
    else:
        out[:] = zero
        for i in prange(len(grad)):
            out[np.int64(i) * pieces + winner[i]] = grad[i]


def largest(x: Tensor) -> Tensor:
    """The maximum along the last axis."""
    return _Largest.apply(widened(x)).to(x.dtype)
