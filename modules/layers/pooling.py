"""Pooling over windows: the shared operation, and the layers whose windows are regular."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from modules.kernels import runs_on_cpu_kernel, runs_on_triton_kernel
from modules.kernels.layout import MAX_WINDOW_AREA, Pooling
from modules.layers.regions import Regions, regular_count, regular_regions


def _side_by_side(x: Tensor, rows: Regions, columns: Regions) -> Tensor:
    """Copy the windows of x (N, C, H, W) into a grid of equal, disjoint tiles."""
    images, channels, _, width = x.shape
    if rows.spans.shape[0] == 1 and torch.compiler.is_exporting():  # ONNX runtimes copy whole rows far faster
        return x.index_select(3, columns.cells()[0]).index_select(2, rows.cells()[0])
    cells = rows.cells()[:, :, None] * width + columns.cells()[:, None, :]  # (N or 1, tile rows, tile columns)
    index = cells.flatten(1)[:, :, None].expand(images, -1, channels)
    tiles = x.permute(0, 2, 3, 1).flatten(1, 2).gather(1, index)
    return tiles.unflatten(1, cells.shape[1:]).permute(0, 3, 1, 2)


def max_pool_regions(x: Tensor, rows: Regions, columns: Regions) -> Tensor:
    """The maximum of each window. NaN wins, and the first of equal values takes the gradient, as in torch."""
    if rows.widest * columns.widest <= MAX_WINDOW_AREA:
        if runs_on_cpu_kernel(x):
            from modules.kernels import max_pool  # Numba and Triton load only where they are used

            return max_pool.max_pool(x, Pooling(rows.spans, columns.spans, columns.widest))
        if runs_on_triton_kernel(x):
            from modules.kernels import max_pool_triton

            return max_pool_triton.max_pool(x, rows.spans, columns.spans, (rows.widest, columns.widest))
    return F.max_pool2d(_side_by_side(x, rows, columns), (rows.widest, columns.widest))


class _RegularPool2d(nn.Module):
    def __init__(self, size: int, stride: int) -> None:
        super().__init__()
        if not 1 <= stride <= size:
            raise ValueError(f"a pooling stride must be from 1 to the window's size ({size}), not {stride}")
        self.size, self.stride = size, stride

    def sizes(self, height: int, width: int) -> tuple[int, ...]:
        """The output's height and width."""
        return tuple(regular_count(n, self.size, self.stride) for n in (height, width))

    def padded(self, x: Tensor, value: float) -> Tensor:
        """x grown at the bottom and right until the last window fits."""
        bottom, right = (max(self.size - n, (self.size - n) % self.stride) for n in x.shape[2:])
        return F.pad(x, (0, right, 0, bottom), value=value) if bottom or right else x

    def extra_repr(self) -> str:
        return f"size={self.size}, stride={self.stride}"


class MaxPool2d(_RegularPool2d):
    """`nn.MaxPool2d(size, stride, ceil_mode=True)` that also takes maps smaller than its window."""

    def draw(self, images: int, size: Sequence[int], device: torch.device) -> tuple[Regions, Regions]:
        """The windows, which are the same for all images."""
        rows, columns = (regular_regions(n, self.size, self.stride, device) for n in size)
        return rows, columns

    def forward(self, x: Tensor) -> Tensor:
        if runs_on_cpu_kernel(x):
            return max_pool_regions(x, *self.draw(len(x), x.shape[2:], x.device))
        if min(x.shape[2:]) < self.size:
            x = self.padded(x, -torch.inf)
        return F.max_pool2d(x, self.size, self.stride, ceil_mode=True)


class StochasticPool2d(_RegularPool2d):
    """Zeiler and Fergus's pooling: training picks a cell with probability proportional to its value, and
    evaluation returns the expectation. Negative values count as zero.
    """

    def forward(self, x: Tensor) -> Tensor:
        cells = self.padded(x, 0).relu().unfold(2, self.size, self.stride).unfold(3, self.size, self.stride)
        cells = cells.flatten(4).to(torch.promote_types(x.dtype, torch.float32))  # (N, C, rows, columns, size²)
        if not self.training:
            return (cells.square().sum(4) / cells.sum(4).clamp(min=1e-30)).to(x.dtype)
        running = cells.detach().cumsum(4)
        point = running[..., -1:] * (1 - torch.rand_like(running[..., -1:]))  # in (0, total]
        picked = cells.gather(4, (running < point).sum(4, keepdim=True))
        return torch.where(point.isnan(), point, picked).squeeze(4).to(x.dtype)


class GlobalMaxPool2d(nn.Module):
    """(N, C, H, W) to each channel's maximum, (N, C)."""

    def forward(self, x: Tensor) -> Tensor:
        if runs_on_cpu_kernel(x):
            return max_pool_regions(x, *(regular_regions(n, n, n, x.device) for n in x.shape[2:])).flatten(1)
        return x.flatten(2).max(dim=2).values
