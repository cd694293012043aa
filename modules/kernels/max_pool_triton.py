"""Max-pooling over given windows on a GPU, with the CPU kernel's layout and its one-byte record of each winner.

The backward pass gathers: each input cell sums the windows that it won, so it needs no atomics and is deterministic.
A program handles a tile of (COLUMNS, CHANNELS) in one row of one image.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from modules.kernels.layout import empty_image, nhwc

COLUMNS, CHANNELS = 16, 64


@triton.jit
def _tile(
    height: tl.tensor, width: tl.tensor, channels: tl.tensor, COLUMNS: tl.constexpr, CHANNELS: tl.constexpr
) -> tuple:
    """This program's image, row, columns (COLUMNS, 1) and channels (1, CHANNELS), and which of them exist."""
    line = tl.program_id(0).to(tl.int64)
    j = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[:, None]
    k = tl.program_id(2) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    return line // height, line % height, j, k, (j < width) & (k < channels)


@triton.jit
def _span(spans: tl.tensor, window: tl.tensor, count: tl.tensor) -> tuple:
    """A window's [start, end), which is empty past the last window."""
    exists = window < count
    return tl.load(spans + 2 * window, exists, other=0), tl.load(spans + 2 * window + 1, exists, other=0)


@triton.jit
def forward_kernel(
    x: tl.tensor, out: tl.tensor, winner: tl.tensor, rows: tl.tensor, columns: tl.tensor,
    height: tl.tensor, width: tl.tensor, out_height: tl.tensor, out_width: tl.tensor,
    channels: tl.tensor, per_image: tl.tensor,
    TALLEST: tl.constexpr, WIDEST: tl.constexpr, COLUMNS: tl.constexpr, CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    n, i, j, k, exists = _tile(out_height, out_width, channels, COLUMNS, CHANNELS)
    top, bottom = _span(rows + n * per_image * out_height * 2, i, out_height)
    left, right = _span(columns + n * per_image * out_width * 2, j, out_width)
    best, place = tl.full((COLUMNS, CHANNELS), -float("inf"), tl.float32), tl.zeros((COLUMNS, CHANNELS), tl.int32)
    for row in tl.static_range(TALLEST):
        for column in tl.static_range(WIDEST):
            inside = exists & (top + row < bottom) & (left + column < right)
            cell = ((n * height + top + row) * width + left + column) * channels + k
            value = tl.load(x + cell, inside, other=0).to(tl.float32)
            wins = inside & ((value > best) | (value != value))
            best, place = tl.where(wins, value, best), tl.where(wins, row * WIDEST + column, place)
    here = ((n * out_height + i) * out_width + j) * channels + k
    tl.store(out + here, best.to(out.dtype.element_ty), exists)
    tl.store(winner + here, place.to(tl.uint8), exists)


@triton.jit
def backward_kernel(
    out: tl.tensor, grad: tl.tensor, winner: tl.tensor, rows: tl.tensor, columns: tl.tensor,
    height: tl.tensor, width: tl.tensor, out_height: tl.tensor, out_width: tl.tensor,
    channels: tl.tensor, per_image: tl.tensor,
    TALLEST: tl.constexpr, WIDEST: tl.constexpr, COLUMNS: tl.constexpr, CHANNELS: tl.constexpr, WINDOWS: tl.constexpr,
) -> None:  # fmt: skip
    n, i, j, k, exists = _tile(height, width, channels, COLUMNS, CHANNELS)
    rows, columns = rows + n * per_image * out_height * 2, columns + n * per_image * out_width * 2
    every = tl.arange(0, WINDOWS)  # count the windows that end before a cell: the next few may hold it
    first_row = tl.sum((tl.load(rows + 2 * every + 1, every < out_height, other=height) <= i).to(tl.int32))
    ends = tl.load(columns + 2 * every + 1, every < out_width, other=width)
    first_column = tl.sum((ends[None, :] <= j).to(tl.int32), axis=1)[:, None]
    total = tl.zeros((COLUMNS, CHANNELS), tl.float32)
    for row in tl.static_range(TALLEST):
        top, bottom = _span(rows, first_row + row, out_height)
        for column in tl.static_range(WIDEST):
            left, right = _span(columns, first_column + column, out_width)
            inside = exists & (top <= i) & (i < bottom) & (left <= j) & (j < right)
            window = ((n * out_height + first_row + row) * out_width + first_column + column) * channels + k
            won = inside & (tl.load(winner + window, inside, other=0).to(tl.int32) == (i - top) * WIDEST + j - left)
            total += tl.load(grad + window, won, other=0).to(tl.float32)
    tl.store(out + ((n * height + i) * width + j) * channels + k, total.to(out.dtype.element_ty), exists)


def _launch(kernel: Any, written: Tensor, large: Tensor, small: Tensor, *rest: Any, **constants: int) -> None:
    """The images are (N, H, W, C); the grid covers `written`."""
    winner, rows, columns, widest = rest
    images, height, width, channels = written.shape
    grid = images * height, triton.cdiv(width, COLUMNS), triton.cdiv(channels, CHANNELS)
    sizes = *large.shape[1:3], *small.shape[1:3], channels, int(len(rows) > 1)
    with torch.cuda.device_of(written):
        kernel[grid](large, small, winner, rows, columns, *sizes, *widest, COLUMNS, CHANNELS, **constants)


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Tensor, columns: Tensor, widest: tuple[int, int]) -> Tensor:
        out = empty_image(x, len(x), x.shape[1], rows.shape[1], columns.shape[1])
        winner = torch.empty_like(nhwc(out), dtype=torch.uint8)
        _launch(forward_kernel, nhwc(out), nhwc(x), nhwc(out), winner, rows, columns, widest)
        ctx.save_for_backward(winner, rows, columns)
        ctx.shape, ctx.widest = x.shape, widest
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        out, windows = empty_image(grad, *ctx.shape), triton.next_power_of_2(max(grad.shape[2:]))
        _launch(backward_kernel, nhwc(out), nhwc(out), nhwc(grad), *ctx.saved_tensors, ctx.widest, WINDOWS=windows)
        return out, None, None, None


def max_pool(x: Tensor, rows: Tensor, columns: Tensor, widest: tuple[int, int]) -> Tensor:
    """As on the CPU, for float32 or half precision. Each window must start after the one before it."""
    return _MaxPool.apply(x, rows.contiguous(), columns.contiguous(), widest)
