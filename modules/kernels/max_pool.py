"""Max-pooling over given windows on the CPU.

Channels are innermost, so one window is a few vector operations over all its channels. The backward pass
keeps only each winner's place in its window, in one byte.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from modules.kernels.jit import kernel, widened

MAX_WINDOW_AREA = 256


@kernel
def _forward(
    x: np.ndarray, rows: np.ndarray, columns: np.ndarray, width: int, out: np.ndarray, winner: np.ndarray
) -> None:
    images, out_rows, out_columns, channels = out.shape
    for task in prange(images * out_rows):
        n, i = np.int64(task) // out_rows, np.int64(task) % out_rows
        draw = n if len(rows) > 1 else 0
        top, bottom = rows[draw, i, 0], rows[draw, i, 1]
        for j in range(out_columns):
            left, right = columns[draw, j, 0], columns[draw, j, 1]
            best, place = out[n, i, j], winner[n, i, j]
            if bottom - top <= 2 and right - left <= 2:  # the usual case, in registers
                a, b = x[n, top, left], x[n, top, right - 1]
                c, d = x[n, bottom - 1, left], x[n, bottom - 1, right - 1]
                second, third = np.int32(right - 1 - left), np.int32((bottom - 1 - top) * width)
                for k in range(channels):
                    value, at = a[k], np.int32(0)
                    wins = (b[k] > value) | (b[k] != b[k])
                    value, at = (b[k] if wins else value), (second if wins else at)
                    wins = (c[k] > value) | (c[k] != c[k])
                    value, at = (c[k] if wins else value), (third if wins else at)
                    wins = (d[k] > value) | (d[k] != d[k])
                    best[k], place[k] = (d[k] if wins else value), (np.int32(second + third) if wins else at)
                continue
            for k in range(channels):
                best[k], place[k] = -np.inf, 0
            for row in range(top, bottom):
                for column in range(left, right):
                    cell, code = x[n, row, column], np.uint8((row - top) * width + column - left)
                    for k in range(channels):
                        wins = (cell[k] > best[k]) | (cell[k] != cell[k])
                        best[k], place[k] = (cell[k] if wins else best[k]), (code if wins else place[k])


@kernel
def _backward(
    grad: np.ndarray, rows: np.ndarray, columns: np.ndarray, width: int, winner: np.ndarray, out: np.ndarray
) -> None:
    images, out_rows, out_columns, channels = grad.shape
    zero = grad.dtype.type(0)
    for task in prange(images):
        n = np.int64(task)
        draw = n if len(rows) > 1 else 0
        image = out[n].reshape(-1)
        for k in range(len(image)):
            image[k] = zero
        for i in range(out_rows):
            top, bottom = rows[draw, i, 0], rows[draw, i, 1]
            for j in range(out_columns):
                left, right = columns[draw, j, 0], columns[draw, j, 1]
                given, place = grad[n, i, j], winner[n, i, j]
                for row in range(top, bottom):
                    for column in range(left, right):
                        cell, code = out[n, row, column], np.uint8((row - top) * width + column - left)
                        for k in range(channels):
                            value = given[k]
                            cell[k] += value if place[k] == code else zero


def _nhwc(x: Tensor) -> Tensor:
    return widened(x).permute(0, 2, 3, 1).contiguous()


def _empty(like: Tensor, height: int, width: int) -> Tensor:
    shape = (len(like), like.shape[-1], height, width)
    return torch.empty(shape, dtype=like.dtype, device="cpu", memory_format=torch.channels_last)


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Tensor, columns: Tensor, width: int) -> Tensor:
        source = _nhwc(x)
        out = _empty(source, rows.shape[1], columns.shape[1])
        target = out.permute(0, 2, 3, 1)
        winner = torch.empty(target.shape, dtype=torch.uint8, device="cpu")
        _forward(source, rows, columns, width, target, winner)
        ctx.save_for_backward(rows, columns, winner)
        ctx.size, ctx.width = x.shape[2:], width
        return out.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        rows, columns, winner = ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True needs operations that autograd can follow
            place = winner.permute(0, 3, 1, 2).long()
            row = rows[:, None, :, None, 0] + place // ctx.width
            cell = row * ctx.size[1] + columns[:, None, None, :, 0] + place % ctx.width
            flat = grad.new_zeros(*grad.shape[:2], ctx.size.numel()).scatter_add(2, cell.flatten(2), grad.flatten(2))
            return flat.unflatten(2, ctx.size), None, None, None
        source = _nhwc(grad)
        out = _empty(source, *ctx.size)
        _backward(source, rows, columns, ctx.width, winner, out.permute(0, 2, 3, 1))
        return out.to(grad.dtype), None, None, None


def max_pool(x: Tensor, rows: Tensor, columns: Tensor, width: int) -> Tensor:
    """Pool x (N, C, H, W) over [start, end) pairs shaped (N or 1, outputs, 2); no window is wider than `width`."""
    return _MaxPool.apply(x, rows.contiguous(), columns.contiguous(), width)
