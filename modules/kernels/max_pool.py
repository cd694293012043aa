"""Max-pooling over given windows on the CPU.

Channels are innermost, so one window is a few vector operations over all its channels. The backward pass
keeps only each winner's place in its window and its sign, in one byte.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from modules.kernels.jit import helper, kernel
from modules.kernels.layout import MAX_WINDOW_AREA, Pooling, empty_image, nhwc, on_huge_pages, start_of, widened
from modules.kernels.simd import add_where, at, keep_larger, leak, leak_gradient, load, store

LANES = 32


@helper
def _window_max(
    corner: Any, line: int, channels: int, height: int, width: int, widest: int, slope: float, out: Any, winner: Any
) -> None:
    for k in range(0, channels, LANES):
        count = channels - k
        best, place = load(at(corner, k), LANES, count), load(winner, LANES, 0)
        for row in range(height):
            for column in range(width):
                value = load(at(corner, row * line + column * channels + k), LANES, count)
                best, place = keep_larger(best, place, value, row * widest + column)
        best, place = leak(best, place, slope)
        store(at(out, k), best, count)
        store(at(winner, k), place, count)


@helper
def _window_spread(
    corner: Any, line: int, channels: int, height: int, width: int, widest: int, slope: float, grad: Any, winner: Any
) -> None:
    for k in range(0, channels, LANES):
        count = channels - k
        given, place = leak_gradient(load(at(grad, k), LANES, count), load(at(winner, k), LANES, count), slope)
        for row in range(height):
            for column in range(width):
                cell = at(corner, row * line + column * channels + k)
                store(cell, add_where(load(cell, LANES, count), given, place, row * widest + column), count)


@helper
def pool_row(
    image: Any, width: int, channels: int,
    rows: Any, columns: Any, widest: int, slope: float, n: int, i: int, out: Any, winner: Any,
) -> None:  # fmt: skip
    """Row i of `out[n]` and `winner[n]`, from that one `image`."""
    draw, line = n if len(rows) > 1 else 0, width * channels
    top, tall = rows[draw, i, 0], rows[draw, i, 1] - rows[draw, i, 0]
    for j in range(columns.shape[1]):
        left, wide = columns[draw, j, 0], columns[draw, j, 1] - columns[draw, j, 0]
        corner = at(image, top * line + left * channels)
        here = ((n * rows.shape[1] + i) * columns.shape[1] + j) * channels
        if tall == 2 and wide == 2:  # the usual window: constants let the compiler unroll it
            _window_max(corner, line, channels, 2, 2, widest, slope, at(out, here), at(winner, here))
        else:
            _window_max(corner, line, channels, tall, wide, widest, slope, at(out, here), at(winner, here))


@helper
def unpool_image(
    image: Any, height: int, width: int, channels: int,
    rows: Any, columns: Any, widest: int, slope: float, n: int, grad: Any, winner: Any,
) -> None:  # fmt: skip
    """Fill one `image` with its gradient, from `grad[n]` and `winner[n]`."""
    draw, line, cleared = n if len(rows) > 1 else 0, width * channels, 0
    for i in range(rows.shape[1]):
        top, tall = rows[draw, i, 0], rows[draw, i, 1] - rows[draw, i, 0]
        needed = (height if i == rows.shape[1] - 1 else top + tall) * line
        for k in range(cleared, needed):  # just in time, so that the rows are still in the cache
            image[k] = 0
        cleared = max(cleared, needed)
        for j in range(columns.shape[1]):
            left, wide = columns[draw, j, 0], columns[draw, j, 1] - columns[draw, j, 0]
            corner = at(image, top * line + left * channels)
            here = ((n * rows.shape[1] + i) * columns.shape[1] + j) * channels
            if tall == 2 and wide == 2:
                _window_spread(corner, line, channels, 2, 2, widest, slope, at(grad, here), at(winner, here))
            else:
                _window_spread(corner, line, channels, tall, wide, widest, slope, at(grad, here), at(winner, here))


@kernel
def _forward(
    x: ndarray, rows: ndarray, columns: ndarray, widest: int, slope: float, out: ndarray, winner: ndarray
) -> None:
    images, height, width, channels = x.shape
    for task in prange(images * rows.shape[1]):
        n, i = divmod(np.int64(task), rows.shape[1])
        image = at(x, n * height * width * channels)
        pool_row(image, width, channels, rows, columns, widest, slope, n, i, out, winner)


@kernel
def _backward(
    out: ndarray, rows: ndarray, columns: ndarray, widest: int, slope: float, grad: ndarray, winner: ndarray
) -> None:
    images, height, width, channels = out.shape
    for task in prange(images):
        n = np.int64(task)
        image = at(out, n * height * width * channels)
        unpool_image(image, height, width, channels, rows, columns, widest, slope, n, grad, winner)


def unpool_with_graph(grad: Tensor, pooling: Pooling, winner: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The backward pass in operations that autograd can follow, for create_graph=True."""
    rows, columns, widest, slope = pooling
    place = winner.view(len(grad), *pooling.size, -1).permute(0, 3, 1, 2).long()
    grad, place = torch.where(place >= MAX_WINDOW_AREA, grad * slope, grad), place % MAX_WINDOW_AREA
    row, column = rows[:, None, :, None, 0] + place // widest, columns[:, None, None, :, 0] + place % widest
    cells = (row * shape[3] + column).flatten(2)
    return grad.new_zeros(shape).flatten(2).scatter_add(2, cells, grad.flatten(2)).view(shape)


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, pooling: Pooling) -> Tensor:
        out = empty_image(x, len(x), x.shape[1], *pooling.size)
        winner = on_huge_pages(torch.empty(out.numel(), dtype=torch.uint8))
        _forward(nhwc(x), *pooling, start_of(out), winner)
        ctx.save_for_backward(winner)
        ctx.shape, ctx.pooling = x.shape, pooling
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (winner,) = ctx.saved_tensors
        if torch.is_grad_enabled():
            return unpool_with_graph(grad, ctx.pooling, winner, ctx.shape), None
        out = empty_image(grad, *ctx.shape)
        _backward(nhwc(out), *ctx.pooling, start_of(nhwc(grad)), winner)
        return out, None


def max_pool(x: Tensor, pooling: Pooling) -> Tensor:
    """Pool x (N, C, H, W)."""
    return _MaxPool.apply(widened(x), pooling).to(x.dtype)
