"""Moves between images (N, H, W, C) and spectra (frequencies, tiles, C): M · tile · Mᵀ, and its transpose.

A strip is one row of an image's tiles. It is transformed along its height into `half`, and then along its width.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from modules.kernels.codelets import apply, codelet
from modules.kernels.jit import helper, kernel
from modules.kernels.layout import start_of
from modules.kernels.simd import aligned, at
from modules.kernels.transforms import transform

HEADER = 7


def _axis(matrix: ndarray, size: int, tiles: int, step: int, pad: int, back: bool, kind: tuple[bool, int]) -> list[int]:
    """Each tile's codelet and first cell. Columns of the matrix that fall outside the image are left out."""
    side, table = matrix.shape[1], []
    for number in range(tiles):
        corner = number * step - pad
        first = max(0, -corner)
        inside = matrix[:, first : size - corner]
        shared = max(0, side - step - first) if number else 0  # cells that the tile before has written
        table += [codelet(inside.T, *kind, adds=shared) if back else codelet(inside, *kind), corner + first]
    return table


class Plan:
    """How the tiles of one of a transform's three matrices lie on images of one shape."""

    def __init__(self, role: str, tile: int, side: int, shape: tuple[int, ...], pad: int, single: bool) -> None:
        self.matrix, self.shape, self.pad, self.single = getattr(transform(tile, side), role), shape, pad, single
        self.step, overlap = (side, 0) if role == "weights" else (tile, self.matrix.shape[1] - tile)
        self.down, self.across = (-(-(n + 2 * pad - overlap) // self.step) for n in shape[:2])
        self.products = len(self.matrix)
        self.block = min(shape[2], 64 * max(1, 128 // (self.products * shape[1])))  # channels; `half` stays cached
        self.half = self.products * shape[1] * self.block
        self._tables: dict[bool, ndarray] = {}

    def table(self, back: bool) -> ndarray:
        """What the kernels read: the header, then the rows' entries and the columns'."""
        if back not in self._tables:
            entries = [*self.shape, self.products, self.down, self.across, self.block]
            for size, tiles in (self.shape[0], self.down), (self.shape[1], self.across):
                entries += _axis(self.matrix, size, tiles, self.step, self.pad, back, (self.single, self.shape[2]))
            self._tables[back] = np.array(entries, np.int64)
        return self._tables[back]

    def gather(self, images: Tensor) -> Tensor:
        out = empty_spectrum(images, self.products**2, len(images) * self.down * self.across, self.shape[2])
        _move(False, self.table(False), len(images), start_of(images), start_of(out), *out.stride()[:2])
        return out

    def scatter(self, spectrum: Tensor, images: Tensor) -> None:
        _move(True, self.table(True), len(images), start_of(images), start_of(spectrum), *spectrum.stride()[:2])


plan = lru_cache(4096)(Plan)


def spaced(length: int) -> int:
    """An odd number of cache lines, so that rows this far apart do not compete for the same ones."""
    return (-(-length // 16) | 1) * 16


def empty_spectrum(like: Tensor, frequencies: int, rows: int, columns: int) -> Tensor:
    return like.new_empty_strided((frequencies, rows, columns), (spaced(rows * columns), columns, 1))


@helper
def move_block(
    back: bool, table: Any, strip: int, first: int, images: Any, half: Any, tiles: Any, frequency: int, stride: int
) -> None:
    """A block of one strip's channels, to its `tiles` or `back`. Going back, an image's strips must come in order."""
    height, width, channels, products, down, across = table[0], table[1], table[2], table[3], table[4], table[5]
    count, row = min(table[6], channels - first), at(table, HEADER + 2 * (strip % down))
    line, half_line = width * channels, width * count
    cells = at(images, (strip // down * height + row[1]) * line + first)
    if not back:
        apply(row[0], cells, line, channels, half, half_line, count, width, count)
    for number in range(across):
        column = at(table, HEADER + 2 * (down + number))
        part, tile = at(half, column[1] * count), at(tiles, number * stride + first)
        if back:
            apply(column[0], tile, frequency, products * frequency, part, count, half_line, products, count)
        else:
            apply(column[0], part, count, half_line, tile, frequency, products * frequency, products, count)
    if back:
        apply(row[0], half, half_line, count, cells, line, channels, width, count)


@helper
def move_strips(
    back: bool, table: Any, strip: int, strips: int, images: Any, half: Any, tiles: Any, frequency: int, stride: int
) -> None:
    channels, across, block = table[2], table[5], table[6]
    for number in range(strips):
        for first in range(0, channels, block):
            here = at(tiles, number * across * stride)
            move_block(back, table, strip + number, first, images, half, here, frequency, stride)


@kernel
def _move(back: bool, table: ndarray, count: int, images: ndarray, tiles: ndarray, frequency: int, stride: int) -> None:
    width, channels, products, down, across, block = table[1], table[2], table[3], table[4], table[5], table[6]
    group = block * max(1, 4096 // (block * down * across))  # a task's channels
    groups = -(-channels // group)
    for task in prange(count * groups):
        n, begin = np.int64(task) // groups, np.int64(task) % groups * group
        room = np.empty(products * width * block + 16, images.dtype)
        for strip in range(n * down, (n + 1) * down):
            here = at(tiles, strip * across * stride)
            for first in range(begin, min(begin + group, channels), block):
                move_block(back, at(table, 0), strip, first, at(images, 0), aligned(room), here, frequency, stride)
        room[0] = 0  # Numba would free it after its last mention


def filter_spectra(weight: Tensor, tile: int) -> Tensor:
    """A contiguous (k, k, ...) to (frequencies, ...)."""
    side, image = len(weight), weight.flatten(2)
    spectrum = plan("weights", tile, side, tuple(image.shape), 0, weight.dtype == torch.float32).gather(image[None])
    return spectrum[:, 0].unflatten(1, weight.shape[2:])


def filter_taps(spectra: Tensor, tile: int, side: int) -> Tensor:
    """The transpose of `filter_spectra`."""
    flat = spectra.flatten(1)
    taps = spectra.new_empty(side, side, flat.shape[1])
    plan("weights", tile, side, tuple(taps.shape), 0, taps.dtype == torch.float32).scatter(flat[:, None], taps[None])
    return taps.unflatten(2, spectra.shape[1:])


def image_plans(x: Tensor, outputs: int, side: int, pad: int, tile: int) -> tuple[Plan, Plan]:
    """For the input x (N, H, W, C) of a convolution, and for its output."""
    single, size = x.dtype == torch.float32, (n + 2 * pad - side + 1 for n in x.shape[1:3])
    of_input = plan("inputs", tile, side, tuple(x.shape[1:]), pad, single)
    return of_input, plan("outputs", tile, side, (*size, outputs), 0, single)
