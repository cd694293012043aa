"""The tensor layouts that the kernels share."""

import ctypes
import mmap
import sys
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

MAX_WINDOW_AREA = 128  # one byte holds a winner's place in its window, and its sign
HUGE_PAGE = 2**21


class Pooling(NamedTuple):
    """Windows as contiguous [start, end) pairs, shaped (N or 1, outputs, 2)."""

    rows: Tensor
    columns: Tensor
    widest: int  # of the columns' windows
    slope: float = 1.0  # of a leaky ReLU on the result

    @property
    def size(self) -> tuple[int, int]:
        return self.rows.shape[1], self.columns.shape[1]


def start_of(x: Tensor) -> Tensor:
    """x's first element. A kernel that takes this with x's strides is compiled once for every layout."""
    return x.as_strided((1,), (1,))


def widened(x: Tensor) -> Tensor:
    """Numba has no half-precision types, and every such value is exact in float32."""
    return x if x.dtype == torch.float64 else x.float()


def nhwc(x: Tensor) -> Tensor:
    """(N, C, H, W) as a contiguous (N, H, W, C): a view, if x is channels-last."""
    return x.permute(0, 2, 3, 1).contiguous()


def empty_image(like: Tensor, images: int, channels: int, height: int, width: int) -> Tensor:
    strides = (height * width * channels, 1, width * channels, channels)
    return on_huge_pages(like.new_empty_strided((images, channels, height, width), strides))


def on_huge_pages(x: Tensor) -> Tensor:
    """Ask Linux for them under this fresh tensor. On small pages, touching it costs more than pooling it."""
    if sys.platform == "linux" and x.is_cpu and x.nbytes >= 2 * HUGE_PAGE:
        start, end = -(-x.data_ptr() // HUGE_PAGE) * HUGE_PAGE, (x.data_ptr() + x.nbytes) // HUGE_PAGE * HUGE_PAGE
        _libc().madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_HUGEPAGE)
    return x


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
