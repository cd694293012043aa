"""The tensor layouts that the kernels share."""

import torch
from torch import Tensor

MAX_WINDOW_AREA = 256  # a winner's place in its window takes one byte


def widened(x: Tensor) -> Tensor:
    """Numba has no half-precision types, and every such value is exact in float32."""
    return x if x.dtype == torch.float64 else x.float()


def nhwc(x: Tensor) -> Tensor:
    """(N, C, H, W) as a contiguous (N, H, W, C): a view, if x is channels-last."""
    return x.permute(0, 2, 3, 1).contiguous()


def empty_image(like: Tensor, images: int, channels: int, height: int, width: int) -> Tensor:
    strides = (height * width * channels, 1, width * channels, channels)
    return like.new_empty_strided((images, channels, height, width), strides)
