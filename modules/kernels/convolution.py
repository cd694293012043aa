"""Convolution on the CPU as: transform tiles, one matrix product for each frequency, transform back."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from modules.kernels.jit import kernel
from modules.kernels.layout import empty_image, nhwc
from modules.kernels.matmul import batched_product, product, start_of
from modules.kernels.simd import at
from modules.kernels.transforms import transform

CHANNEL_BLOCK = 256
CHUNK_BYTES = 6 * 2**20  # transformed tiles of this size stay in the last-level cache
CHUNK_TILES = 192  # but each pass over the transformed weights must serve this many


@kernel
def _gather(x: ndarray, matrix: ndarray, grid: Any, out: ndarray, out_strides: Any) -> None:
    """out[a·products + b, tile] = Σ matrix[a, i] matrix[b, j] x[tile's corner + (i, j)], with zeros outside x."""
    images, height, width, channels = x.shape
    (products, side), (down, across, step, pad) = matrix.shape, grid
    blocks, (frequency, tile_stride, _) = -(-channels // CHANNEL_BLOCK), out_strides
    for task in prange(images * down * blocks):
        row, first = np.int64(task) // blocks, np.int64(task) % blocks * CHANNEL_BLOCK
        count, top = min(CHANNEL_BLOCK, channels - first), row % down * step - pad
        i0, i1 = max(0, -top), min(side, height - top)
        half = np.empty(products * width * count, x.dtype)  # the strip of tiles, transformed along its height
        strip = at(x, (row // down * height + top + i0) * width * channels + first)
        pieces, length = (1, width * count) if blocks == 1 else (width, count)
        for j in range(pieces):
            source, target = at(strip, j * channels), at(half, j * count)
            product(
                products,
                length,
                i1 - i0,
                at(matrix, i0),
                side,
                1,
                source,
                width * channels,
                target,
                width * count,
                False,
            )
        for column in range(across):
            left = column * step - pad
            j0, j1 = max(0, -left), min(side, width - left)
            for a in range(products):
                source = at(half, (a * width + left + j0) * count)
                target = at(out, a * products * frequency + (row * across + column) * tile_stride + first)
                product(products, count, j1 - j0, at(matrix, j0), side, 1, source, count, target, frequency, False)


@kernel
def _scatter(tiles: ndarray, strides: Any, matrix: ndarray, grid: Any, x: ndarray) -> None:
    """The transpose of `_gather`. Where tiles overlap (side > step) it adds to x, which must hold zeros."""
    images, height, width, channels = x.shape
    (products, side), (down, across, step, pad) = matrix.shape, grid
    blocks, (frequency, tile_stride, _) = -(-channels // CHANNEL_BLOCK), strides
    rounds = min(-(-side // step), down)  # strips in one round do not overlap
    each, overlap = -(-down // rounds), side > step
    for turn in range(rounds):
        for task in prange(images * each * blocks):
            row, first = np.int64(task) // blocks, np.int64(task) % blocks * CHANNEL_BLOCK
            n, number = row // each, row % each * rounds + turn
            count, top = min(CHANNEL_BLOCK, channels - first), number * step - pad
            if number >= down:
                continue
            half = np.empty(products * width * count, x.dtype)
            if overlap:
                half[:] = 0
            for column in range(across):
                left = column * step - pad
                j0, j1 = max(0, -left), min(side, width - left)
                for a in range(products):
                    source = at(
                        tiles, a * products * frequency + ((n * down + number) * across + column) * tile_stride + first
                    )
                    target = at(half, (a * width + left + j0) * count)
                    product(
                        j1 - j0, count, products, at(matrix, j0), 1, side, source, frequency, target, count, overlap
                    )
            i0, i1 = max(0, -top), min(side, height - top)
            strip = at(x, (n * height + top + i0) * width * channels + first)
            pieces, length = (1, width * count) if blocks == 1 else (width, count)
            for j in range(pieces):
                source, target = at(half, j * count), at(strip, j * channels)
                product(
                    i1 - i0,
                    length,
                    products,
                    at(matrix, i0),
                    1,
                    side,
                    source,
                    width * count,
                    target,
                    width * channels,
                    overlap,
                )


@cache
def _matrices(tile: int, kernel_size: int, dtype: torch.dtype) -> list[ndarray]:
    return [
        np.ascontiguousarray(m, np.float32 if dtype == torch.float32 else np.float64)
        for m in transform(tile, kernel_size)
    ]


def _spectrum(like: Tensor, products: int, rows: int, columns: int) -> Tensor:
    """(products², rows, columns), spaced so that frequencies do not compete for the same cache lines."""
    spacing = (-(-rows * columns // 16) | 1) * 16
    return like.new_empty_strided((products**2, rows, columns), (spacing, columns, 1))


class _Tiling:
    """One convolution's geometry. Images are (N, H, W, C) here."""

    def __init__(self, x: Tensor, weight: Tensor, pad: int, tile: int) -> None:
        self.outputs, self.inputs, self.side, _ = weight.shape
        self.size = [n + 2 * pad - self.side + 1 for n in x.shape[2:]]
        down, across = (-(-n // tile) for n in self.size)
        inputs, self.weights, outputs = _matrices(tile, self.side, x.dtype)
        self.of_input, self.of_output = (inputs, (down, across, tile, pad)), (outputs, (down, across, tile, 0))
        self.products = len(inputs)
        tile_bytes = self.products**2 * (self.inputs + self.outputs) * x.element_size()
        chunks = max(1, len(x) * down * across // max(CHUNK_BYTES // tile_bytes, CHUNK_TILES))
        images = -(-len(x) // chunks)
        self.chunks = [slice(first, first + images) for first in range(0, len(x), images)]

    def gather(self, x: Tensor, matrix: ndarray, grid: tuple[int, ...]) -> Tensor:
        out = _spectrum(x, self.products, len(x) * grid[0] * grid[1], x.shape[3])
        _gather(x, matrix, grid, start_of(out), out.stride())
        return out

    def scatter(self, tiles: Tensor, matrix: ndarray, grid: tuple[int, ...], out: Tensor) -> None:
        _scatter(start_of(tiles), tiles.stride(), matrix, grid, out.zero_() if matrix.shape[1] > grid[2] else out)

    def filters(self, weight: Tensor) -> Tensor:
        """(rows, columns, k, k) to (frequencies, rows, columns)."""
        image = weight.permute(2, 3, 0, 1).contiguous().view(1, self.side, self.side, -1)
        return self.gather(image, self.weights, (1, 1, self.side, 0))[:, 0].unflatten(1, weight.shape[:2])

    def times(self, tiles: Tensor, filters: Tensor) -> Tensor:
        out = _spectrum(tiles, self.products, tiles.shape[1], filters.shape[2])
        batched_product(tiles, filters, out)
        return out


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, pad: int, tile: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.pad, ctx.tiling = pad, (tiling := _Tiling(x, weight, pad, tile))
        out = empty_image(x, len(x), tiling.outputs, *tiling.size)
        source, target, filters = nhwc(x), nhwc(out), tiling.filters(weight.transpose(0, 1))
        for chunk in tiling.chunks:
            spectrum = tiling.times(tiling.gather(source[chunk], *tiling.of_input), filters)
            if bias is not None:
                spectrum[0] += bias
            tiling.scatter(spectrum, *tiling.of_output, target[chunk])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), tiling, (wants_x, wants_weight, wants_bias, *_) = (
            ctx.saved_tensors,
            ctx.tiling,
            ctx.needs_input_grad,
        )
        if torch.is_grad_enabled():  # create_graph=True needs operations that autograd can follow
            grad_x = torch.nn.grad.conv2d_input(x.shape, weight, grad, padding=ctx.pad)
            grad_weight = torch.nn.grad.conv2d_weight(x, weight.shape, grad, padding=ctx.pad)
            return grad_x, grad_weight, grad.sum((0, 2, 3)) if wants_bias else None, None, None
        source, given = nhwc(x), nhwc(grad)
        grad_x, filters = (empty_image(x, *x.shape), tiling.filters(weight)) if wants_x else (x, x)
        grad_filters, grad_bias = (
            _spectrum(x, tiling.products, tiling.outputs, tiling.inputs),
            x.new_zeros(tiling.outputs),
        )
        for chunk in tiling.chunks:
            spectrum = tiling.gather(given[chunk], *tiling.of_output)
            if wants_bias:
                grad_bias += spectrum[0].sum(dim=0)
            if wants_x:
                tiling.scatter(tiling.times(spectrum, filters), *tiling.of_input, nhwc(grad_x)[chunk])
            batched_product(
                spectrum.mT, tiling.gather(source[chunk], *tiling.of_input), grad_filters, add=chunk.start > 0
            )
        taps = x.new_empty(1, tiling.side, tiling.side, tiling.outputs * tiling.inputs)
        tiling.scatter(grad_filters.flatten(1)[:, None], tiling.weights, (1, 1, tiling.side, 0), taps)
        grad_weight = taps[0].unflatten(2, weight.shape[:2]).permute(2, 3, 0, 1)
        return (
            grad_x if wants_x else None,
            grad_weight if wants_weight else None,
            grad_bias if wants_bias else None,
            None,
            None,
        )


def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, pad: int, tile: int) -> Tensor:
    """`F.conv2d` with stride 1 and a square kernel, computing `tile` x `tile` outputs at a time."""
    return _Convolution.apply(x, weight, bias, pad, tile)
