"""Matrix products on the CPU, small enough to call from inside other kernels."""

from typing import Any

import numpy as np
from numba import prange
from numpy import ndarray
from torch import Tensor

from modules.kernels.jit import helper, kernel
from modules.kernels.layout import start_of
from modules.kernels.simd import AVX512, REGISTER_LANES, aligned, at, load, multiply_add, store

NARROW = REGISTER_LANES
MEDIUM = 2 * NARROW
WIDE = 64 if AVX512 else 16  # six rows of this width fill the registers
ROWS = 6
DEPTH = 128  # a WIDE panel of b this deep stays in the first-level cache
BREADTH = 512  # and this many columns of it in the second


def _panel_product(lanes: int) -> Any:
    @helper
    def panel(
        rows: int, count: int, depth: int,
        a: Any, a_row: int, a_step: int, b: Any, b_row: int, c: Any, c_row: int, add: bool,
    ) -> None:  # fmt: skip
        if lanes > NARROW:
            count = lanes  # a constant, which removes the masks
        for i in range(0, rows, ROWS):
            last = rows - 1  # rows past the end repeat the last one, and store the same values in the same place
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            i4, i5 = min(i + 4, last), min(i + 5, last)
            c0 = c1 = c2 = c3 = c4 = c5 = load(c, lanes, 0)
            if add:
                c0, c1 = load(at(c, i * c_row), lanes, count), load(at(c, i1 * c_row), lanes, count)
                c2, c3 = load(at(c, i2 * c_row), lanes, count), load(at(c, i3 * c_row), lanes, count)
                c4, c5 = load(at(c, i4 * c_row), lanes, count), load(at(c, i5 * c_row), lanes, count)
            for k in range(depth):
                row, column = load(at(b, k * b_row), lanes, count), at(a, k * a_step)
                c0, c1 = multiply_add(column[i * a_row], row, c0), multiply_add(column[i1 * a_row], row, c1)
                c2, c3 = multiply_add(column[i2 * a_row], row, c2), multiply_add(column[i3 * a_row], row, c3)
                c4, c5 = multiply_add(column[i4 * a_row], row, c4), multiply_add(column[i5 * a_row], row, c5)
            store(at(c, i * c_row), c0, count)
            store(at(c, i1 * c_row), c1, count)
            store(at(c, i2 * c_row), c2, count)
            store(at(c, i3 * c_row), c3, count)
            store(at(c, i4 * c_row), c4, count)
            store(at(c, i5 * c_row), c5, count)

    return panel


_wide, _medium, _narrow = _panel_product(WIDE), _panel_product(MEDIUM), _panel_product(NARROW)


@helper
def product(
    rows: int, columns: int, depth: int,
    a: Any, a_row: int, a_step: int, b: Any, b_row: int, c: Any, c_row: int, add: bool,
) -> None:  # fmt: skip
    """c (rows, columns) = or += a (rows, depth) @ b (depth, columns), on pointers. Only a's rows may have gaps."""
    j = 0
    while j < columns:
        left = columns - j
        if left >= WIDE:
            _wide(rows, left, depth, a, a_row, a_step, at(b, j), b_row, at(c, j), c_row, add)
            j += WIDE
        elif left >= MEDIUM:
            _medium(rows, left, depth, a, a_row, a_step, at(b, j), b_row, at(c, j), c_row, add)
            j += MEDIUM
        else:
            _narrow(rows, left, depth, a, a_row, a_step, at(b, j), b_row, at(c, j), c_row, add)
            j += NARROW


@kernel
def _batched(
    shape: Any, a: ndarray, a_strides: Any, b: ndarray, b_strides: Any, c: ndarray, c_strides: Any, add: bool
) -> None:
    batches, rows, columns, depth, band = shape
    (a_batch, a_row, a_step), (b_batch, b_row, _), (c_batch, c_row, _) = a_strides, b_strides, c_strides
    bands = -(-rows // band)
    for task in prange(batches * bands):
        n, top = np.int64(task) // bands, np.int64(task) % bands * band
        room = np.empty(DEPTH * BREADTH + 16, b.dtype)
        packed = aligned(room)
        for k in range(0, depth, DEPTH):
            deep, source = min(DEPTH, depth - k), at(a, n * a_batch + top * a_row + k * a_step)
            for first in range(0, columns, BREADTH):
                broad = min(BREADTH, columns - first)
                for row in range(deep):  # contiguous panels, since rows far apart compete for the same cache lines
                    line = at(b, n * b_batch + (k + row) * b_row + first)
                    for j in range(0, broad, WIDE):
                        store(at(packed, j * deep + row * WIDE), load(at(line, j), WIDE, broad - j), WIDE)
                for j in range(0, broad, WIDE):
                    panel, target = at(packed, j * deep), at(c, n * c_batch + top * c_row + first + j)
                    count, adds = min(WIDE, broad - j), add or k > 0
                    product(min(band, rows - top), count, deep, source, a_row, a_step, panel, WIDE, target, c_row, adds)
        room[0] = 0  # Numba would free it after its last mention


def batched_product(a: Tensor, b: Tensor, out: Tensor, add: bool = False) -> None:
    """out = or += a @ b, for 3-D tensors. The last axis of b and of out must be contiguous."""
    batches, rows, depth = a.shape
    bands = max(-(-rows // 300), 2 if batches == 1 else 1)
    band = ROWS * -(-rows // (ROWS * bands))
    shape = (batches, rows, b.shape[2], depth, band)
    _batched(shape, start_of(a), a.stride(), start_of(b), b.stride(), start_of(out), out.stride(), add)
