"""The tensor layouts that the kernels share."""

from typing import NamedTuple

import torch
from torch import Tensor

MAX_WINDOW_AREA = 256  # a winner's place in its window takes one byte


class Pooling(NamedTuple):
    """Windows as contiguous [start, end) pairs, shaped (N or 1, outputs, 2)."""

    rows: Tensor
    columns: Tensor
    widest: int  # of the columns' windows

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
    return like.new_empty_strided((images, channels, height, width), strides)
