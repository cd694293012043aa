"""Max-pooling over given windows on the CPU.

Channels are innermost, so one window is a few vector operations over all its channels. The backward pass
keeps only each winner's place in its window, in one byte.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from modules.kernels.jit import helper, kernel
from modules.kernels.layout import empty_image, nhwc, widened
from modules.kernels.simd import add_where, at, keep_larger, load, store

LANES = 32


@helper
def _window_max(
    corner: Any, line: int, channels: int, height: int, width: int, widest: int, out: Any, winner: Any
) -> None:
    for k in range(0, channels, LANES):
        count = channels - k
        best, place = load(at(corner, k), LANES, count), load(winner, LANES, 0)
        for row in range(height):
            for column in range(width):
                value = load(at(corner, row * line + column * channels + k), LANES, count)
                best, place = keep_larger(best, place, value, row * widest + column)
        store(at(out, k), best, count)
        store(at(winner, k), place, count)


@helper
def _window_spread(
    corner: Any, line: int, channels: int, height: int, width: int, widest: int, grad: Any, winner: Any
) -> None:
    for k in range(0, channels, LANES):
        count = channels - k
        given, place = load(at(grad, k), LANES, count), load(at(winner, k), LANES, count)
        for row in range(height):
            for column in range(width):
                cell = at(corner, row * line + column * channels + k)
                store(cell, add_where(load(cell, LANES, count), given, place, row * widest + column), count)


@kernel
def _forward(x: ndarray, rows: ndarray, columns: ndarray, widest: int, out: ndarray, winner: ndarray) -> None:
    images, out_rows, out_columns, channels = out.shape
    in_rows, line = x.shape[1], x.shape[2] * channels
    for task in prange(images * out_rows):
        n, i = divmod(np.int64(task), out_rows)
        draw = n if len(rows) > 1 else 0
        top, height = rows[draw, i, 0], rows[draw, i, 1] - rows[draw, i, 0]
        for j in range(out_columns):
            left, width = columns[draw, j, 0], columns[draw, j, 1] - columns[draw, j, 0]
            corner = at(x, (n * in_rows + top) * line + left * channels)
            here = ((n * out_rows + i) * out_columns + j) * channels
            if height == 2 and width == 2:  # the usual window: constants let the compiler unroll it
                _window_max(corner, line, channels, 2, 2, widest, at(out, here), at(winner, here))
            else:
                _window_max(corner, line, channels, height, width, widest, at(out, here), at(winner, here))


@kernel
def _backward(grad: ndarray, rows: ndarray, columns: ndarray, widest: int, winner: ndarray, out: ndarray) -> None:
    images, out_rows, out_columns, channels = grad.shape
    in_rows, line = out.shape[1], out.shape[2] * channels
    for task in prange(images):
        n = np.int64(task)
        draw, image, cleared = n if len(rows) > 1 else 0, at(out, n * in_rows * line), 0
        for i in range(out_rows):
            top, height = rows[draw, i, 0], rows[draw, i, 1] - rows[draw, i, 0]
            needed = (in_rows if i == out_rows - 1 else top + height) * line
            for k in range(cleared, needed):  # just in time, so that the rows are still in the cache
                image[k] = 0
            cleared = max(cleared, needed)
            for j in range(out_columns):
                left, width = columns[draw, j, 0], columns[draw, j, 1] - columns[draw, j, 0]
                corner = at(image, top * line + left * channels)
                here = ((n * out_rows + i) * out_columns + j) * channels
                if height == 2 and width == 2:
                    _window_spread(corner, line, channels, 2, 2, widest, at(grad, here), at(winner, here))
                else:
                    _window_spread(corner, line, channels, height, width, widest, at(grad, here), at(winner, here))


def winning_cells(rows: Tensor, columns: Tensor, widest: int, winner: Tensor, width: int) -> Tensor:
    """(N, C, outputs) positions in the flattened input, from the one-byte places."""
    place = winner.permute(0, 3, 1, 2).long()
    row, column = rows[:, None, :, None, 0] + place // widest, columns[:, None, None, :, 0] + place % widest
    return (row * width + column).flatten(2)


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Tensor, columns: Tensor, widest: int) -> Tensor:
        out = empty_image(x, *x.shape[:2], rows.shape[1], columns.shape[1])
        target = nhwc(out)
        winner = torch.empty_like(target, dtype=torch.uint8)
        _forward(nhwc(x), rows, columns, widest, target, winner)
        ctx.save_for_backward(rows, columns, winner)
        ctx.shape, ctx.widest = x.shape, widest
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        rows, columns, winner = ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True needs operations that autograd can follow
            cells = winning_cells(rows, columns, ctx.widest, winner, ctx.shape[3])
            flat = grad.new_zeros(ctx.shape).flatten(2).scatter_add(2, cells, grad.flatten(2))
            return flat.view(ctx.shape), None, None, None
        out = empty_image(grad, *ctx.shape)
        _backward(nhwc(grad), rows, columns, ctx.widest, winner, nhwc(out))
        return out, None, None, None


def max_pool(x: Tensor, rows: Tensor, columns: Tensor, widest: int) -> Tensor:
    """Pool x (N, C, H, W) over [start, end) pairs shaped (N or 1, outputs, 2); none of `columns` exceeds `widest`."""
    return _MaxPool.apply(widened(x), rows.contiguous(), columns.contiguous(), widest).to(x.dtype)
