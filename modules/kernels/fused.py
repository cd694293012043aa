"""Convolution with small filters, and the max-pooling after it, without leaving the cache.

Each thread takes its own images, a few strips of tiles at a time, through every stage. A tile of 1 is the direct
method, for a net's first layer: its "spectrum" is each pixel's patch, followed by a 1 for the bias.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from numpy import ndarray
from torch import Tensor

from modules.kernels.jit import helper, kernel
from modules.kernels.layout import Pooling, start_of
from modules.kernels.matmul import WIDE, product
from modules.kernels.max_pool import pool_row, unpool_image
from modules.kernels.panels import from_panels, to_panels
from modules.kernels.simd import REGISTER_LANES, at, load, store
from modules.kernels.tiles import filter_spectra, filter_taps, image_plans, move_strips, spaced

GROUP_BYTES = 2**19  # the spectra of one group of strips stay in the second-level cache
GROUP_TILES = 48, 384  # the fewest that repay a pass over the filters, and the most that help


@helper
def _patches(table: Any, strip: int, strips: int, images: Any, out: Any, stride: int) -> None:
    height, width, channels, side, down, across = table[0], table[1], table[2], table[3], table[4], table[5]
    run = side * channels
    for number in range(strips):
        top = (strip + number) // down * height + (strip + number) % down
        for column in range(across):
            patch = at(out, (number * across + column) * stride)
            for row in range(side):
                cells = at(images, ((top + row) * width + column) * channels)
                for k in range(0, run, REGISTER_LANES):  # what spills over is overwritten next
                    store(at(patch, row * run + k), load(at(cells, k), REGISTER_LANES, run - k), REGISTER_LANES)
            patch[side * run] = 1


@helper
def _times_panels(rows: int, columns: int, depth: int, a: Any, a_row: int, panels: Any, c: Any, c_row: int) -> None:
    for j in range(0, columns, WIDE):
        product(rows, min(WIDE, columns - j), depth, a, a_row, 1, at(panels, j * depth), WIDE, at(c, j), c_row, False)


@helper
def _share(sizes: ndarray, scratch: ndarray, part: int) -> tuple[int, int, Any, Any, Any, Any]:
    """A thread's range of images, and its room for the two spectra, a half-transformed strip and unpooled maps."""
    count, frequencies, in_step, out_step, spectra = sizes[0], sizes[3], sizes[6], sizes[8], sizes[9]
    given, parts = at(scratch, part * scratch.shape[1]), len(scratch)
    made, half = at(given, frequencies * in_step), at(given, frequencies * (in_step + out_step))
    return count * part // parts, count * (part + 1) // parts, given, made, half, at(given, spectra)


@kernel
def _forward(
    sizes: ndarray, of_input: ndarray, of_output: ndarray, x: ndarray, filters: ndarray, spacing: int, bias: ndarray,
    rows: ndarray, columns: ndarray, widest: int, slope: float, out: ndarray, winner: ndarray, scratch: ndarray,
) -> None:  # fmt: skip
    _, group, strips, frequencies, inputs, in_row, in_step, out_row, out_step, _ = sizes
    height, width, outputs, down, across = of_output[0], of_output[1], of_output[2], of_output[4], of_output[5]
    in_size, size = of_input[0] * of_input[1] * of_input[2], height * width * outputs
    for part in prange(len(scratch)):
        begin, end, given, made, half, unpooled = _share(sizes, scratch, np.int64(part))
        for n in range(begin, end, group):
            images, source = min(group, end - n), at(x, n * in_size)
            maps = unpooled if widest else at(out, n * size)
            for strip in range(0, images * down, strips):
                some = min(strips, images * down - strip)
                tiles = some * across
                if frequencies == 1:
                    _patches(at(of_input, 0), strip, some, source, given, in_row)
                    target = at(maps, strip * width * outputs)
                    _times_panels(tiles, outputs, inputs, given, in_row, at(filters, 0), target, outputs)
                    continue
                move_strips(False, at(of_input, 0), strip, some, source, half, given, in_step, in_row)
                for f in range(frequencies):
                    a, c = at(given, f * in_step), at(made, f * out_step)
                    _times_panels(tiles, outputs, inputs, a, in_row, at(filters, f * spacing), c, out_row)
                for tile in range(tiles):
                    line = at(made, tile * out_row)
                    for k in range(outputs):
                        line[k] += bias[k]
                move_strips(True, at(of_output, 0), strip, some, maps, half, made, out_step, out_row)
            for m in range(images if widest else 0):
                for i in range(rows.shape[1]):
                    image = at(maps, m * size)
                    pool_row(image, width, outputs, rows, columns, widest, slope, n + m, i, out, winner)


@kernel
def _backward(
    sizes: ndarray, of_input: ndarray, of_output: ndarray, to_input: ndarray, x: ndarray, filters: ndarray,
    spacing: int, rows: ndarray, columns: ndarray, widest: int, slope: float, grad: ndarray, winner: ndarray,
    wants_x: bool, grad_x: ndarray, grad_filters: ndarray, grad_bias: ndarray, scratch: ndarray,
) -> None:  # fmt: skip
    _, group, strips, frequencies, inputs, in_row, in_step, out_row, out_step, _ = sizes
    height, width, outputs, down, across = of_output[0], of_output[1], of_output[2], of_output[4], of_output[5]
    in_size, size = of_input[0] * of_input[1] * of_input[2], height * width * outputs
    for part in prange(len(scratch)):
        begin, end, given, made, half, unpooled = _share(sizes, scratch, np.int64(part))
        for n in range(begin, end, group):
            images, source = min(group, end - n), at(x, n * in_size)
            maps = unpooled if widest else at(grad, n * size)
            for m in range(images if widest else 0):
                image = at(maps, m * size)
                unpool_image(image, height, width, outputs, rows, columns, widest, slope, n + m, grad, winner)
            for strip in range(0, images * down, strips):
                some, adds = min(strips, images * down - strip), n > begin or strip > 0
                tiles = some * across
                if frequencies == 1:
                    _patches(at(of_input, 0), strip, some, source, given, in_row)
                    errors, row = at(maps, strip * width * outputs), outputs
                else:
                    move_strips(False, at(of_input, 0), strip, some, source, half, given, in_step, in_row)
                    move_strips(False, at(of_output, 0), strip, some, maps, half, made, out_step, out_row)
                    errors, row, total = made, out_row, at(grad_bias, np.int64(part) * grad_bias.shape[1])
                    for tile in range(tiles):
                        for k in range(outputs):
                            total[k] += made[tile * row + k]
                for f in range(frequencies):
                    a, b = at(given, f * in_step), at(errors, f * out_step)
                    sums = at(grad_filters, (np.int64(part) * frequencies + f) * grad_filters.shape[2])
                    for j in range(0, outputs, WIDE):
                        panel = at(sums, j * inputs)
                        product(inputs, min(WIDE, outputs - j), tiles, a, 1, in_row, at(b, j), row, panel, WIDE, adds)
                    if wants_x:  # over the input's spectrum, which has now served
                        _times_panels(tiles, inputs, outputs, b, row, at(filters, f * spacing), a, in_row)
                if wants_x:
                    target = at(grad_x, n * in_size)
                    move_strips(True, at(to_input, 0), strip, some, target, half, given, in_step, in_row)


class Fused:
    """Images are (N, H, W, C) here, and weights (k, k, outputs, inputs)."""

    def __init__(self, x: Tensor, weight: Tensor, pad: int, tile: int, pooling: Pooling | None) -> None:
        self.tile, self.pad, (self.side, _, self.outputs, self.inputs) = tile, pad, weight.shape
        nothing = torch.empty(0, 0, 2, dtype=torch.int64)
        self.pooling = pooling or Pooling(nothing, nothing, 0)
        down, across = height, width = [n + 2 * pad - self.side + 1 for n in x.shape[1:3]]
        if tile == 1:
            padded = [n + 2 * pad for n in x.shape[1:3]]
            self.patch_table = np.array([*padded, self.inputs, self.side, down, across])
            self.pixel_table = np.array([height, width, self.outputs, 1, down, across])
            self.frequencies, self.inputs, half = 1, self.side**2 * self.inputs + 1, REGISTER_LANES
        else:
            self.plans = of_input, of_output = image_plans(x, self.outputs, self.side, pad, tile)
            self.frequencies, down, across = of_input.products**2, of_input.down, of_input.across
            half = max(of_input.half, of_output.half)

        self.parts = min(torch.get_num_threads(), len(x))
        fitting = GROUP_BYTES // (self.frequencies * (self.inputs + self.outputs) * x.element_size())
        strips = max(1, round(min(max(fitting, GROUP_TILES[0]), GROUP_TILES[1]) / across))
        group = _even(-(-len(x) // self.parts), max(1, round(strips / down)))
        strips = group * down if group > 1 else _even(down, strips)
        steps = [(spaced(c), spaced(spaced(c) * strips * across)) for c in (self.inputs, self.outputs)]
        spectra = self.frequencies * (steps[0][1] + steps[1][1]) + spaced(half)
        self.sizes = np.array([len(x), group, strips, self.frequencies, self.inputs, *steps[0], *steps[1], spectra])
        self.scratch = self.parts, spectra + spaced(group * height * width * self.outputs if pooling else 0)

    def _tables(self, output_back: bool) -> tuple[ndarray, ndarray]:
        if self.tile == 1:
            return self.patch_table, self.pixel_table
        return self.plans[0].table(False), self.plans[1].table(output_back)

    def _source(self, x: Tensor) -> Tensor:
        return start_of(F.pad(x, (0, 0, *[self.pad] * 4)) if self.tile == 1 and self.pad else x)

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor, out: Tensor) -> None:
        if self.tile == 1:
            filters = to_panels(torch.cat([weight.mT.flatten(0, 2), bias[None]])[None, None], WIDE)
        else:
            filters = filter_spectra(to_panels(weight.mT, WIDE), self.tile)
        self.winner = torch.empty(out.numel() if self.pooling.widest else 0, dtype=torch.uint8)
        _forward(
            self.sizes, *self._tables(True), self._source(x), start_of(filters), filters.stride(0), bias.contiguous(),
            *self.pooling, start_of(out), self.winner, x.new_empty(self.scratch),
        )  # fmt: skip

    def backward(self, x: Tensor, weight: Tensor, grad: Tensor, grad_x: Tensor | None) -> tuple[Tensor, Tensor]:
        """Fills `grad_x`, and returns the gradients of the weight and the bias."""
        tables, wants_x, panels = self._tables(False), grad_x is not None, -(-self.outputs // WIDE)
        filters = filter_spectra(to_panels(weight, WIDE), self.tile) if wants_x else x
        length = panels * self.inputs * WIDE
        sums = x.new_empty(self.parts, self.frequencies, spaced(length))
        grad_bias = x.new_zeros(self.parts, spaced(self.outputs))
        _backward(
            self.sizes, *tables, self.plans[0].table(True) if wants_x else tables[0], self._source(x),
            start_of(filters), filters.stride(0), *self.pooling, start_of(grad), self.winner, wants_x,
            start_of(x if grad_x is None else grad_x), sums, grad_bias, x.new_empty(self.scratch),
        )  # fmt: skip
        total = sums[0] if self.parts == 1 else sums[0].add_(sums[1]) if self.parts == 2 else sums.sum(dim=0)
        total = total[:, :length].unflatten(1, (panels, self.inputs, WIDE))
        if self.tile == 1:
            taps = total[0].transpose(0, 1).flatten(1)[:, : self.outputs]  # (patch + 1, outputs)
            return taps[:-1].unflatten(0, (self.side, self.side, -1)).mT, taps[-1]
        grad_weight = torch.empty_like(weight)
        from_panels(filter_taps(total, self.tile, self.side), grad_weight.mT)
        return grad_weight, grad_bias.sum(dim=0)[: self.outputs]


def _even(total: int, size: int) -> int:
    """The size of equal pieces of `total` that are near `size`."""
    return -(-total // max(1, round(total / size)))
