"""Lays a convolution's weights out for a matrix product, and their gradient back. Torch transposes them slowly."""

from typing import Any

import numpy as np
from numba import prange
from numpy import ndarray
from torch import Tensor

from modules.kernels.jit import helper, kernel
from modules.kernels.layout import start_of
from modules.kernels.simd import REGISTER_LANES, at, load, store, transpose

BLOCK = REGISTER_LANES


@helper
def _copy_block(rows: int, columns: int, x: Any, x_row: int, x_step: int, y: Any, y_row: int, y_step: int) -> None:
    if x_step == 1 and y_step == 1:
        for i in range(rows):
            store(at(y, i * y_row), load(at(x, i * x_row), BLOCK, columns), columns)
    elif rows == columns == BLOCK and x_row == 1 and y_step == 1:
        transpose(x, x_step, y, y_row)
    elif rows == columns == BLOCK and x_step == 1 and y_row == 1:
        transpose(x, x_row, y, y_step)
    else:
        for i in range(rows):
            for j in range(columns):
                y[i * y_row + j * y_step] = x[i * x_row + j * x_step]


@kernel
def _copy(back: bool, matrices: ndarray, strides: Any, columns: int, panels: ndarray) -> None:
    side, _, count, depth, width = panels.shape
    for task in prange(side * side * count):
        tap, first = np.int64(task) // count, np.int64(task) % count * width
        panel, used = at(panels, np.int64(task) * depth * width), min(width, columns - first)
        matrix = at(matrices, tap // side * strides[0] + tap % side * strides[1] + first * strides[3])
        for i in range(0, depth, BLOCK):
            for j in range(0, used, BLOCK):
                rows, length = min(BLOCK, depth - i), min(BLOCK, used - j)
                here, there = at(panel, i * width + j), at(matrix, i * strides[2] + j * strides[3])
                if back:
                    _copy_block(rows, length, here, width, 1, there, strides[2], strides[3])
                else:
                    _copy_block(rows, length, there, strides[2], strides[3], here, width, 1)


def to_panels(matrices: Tensor, width: int) -> Tensor:
    """(k, k, depth, columns) as a contiguous (k, k, panels, depth, width), with zeros after the last column."""
    *taps, depth, columns = matrices.shape
    make = matrices.new_zeros if columns % width else matrices.new_empty
    panels = make((*taps, -(-columns // width), depth, width))
    _copy(False, start_of(matrices), matrices.stride(), columns, panels)
    return panels


def from_panels(panels: Tensor, matrices: Tensor) -> None:
    """Fill `matrices`."""
    _copy(True, start_of(matrices), matrices.stride(), matrices.shape[3], panels)
