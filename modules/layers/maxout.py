"""Maxout units (Goodfellow et al., ICML 2013) and the max-norm constraint that goes with them."""

import torch
from torch import Tensor, nn

from modules.kernels import SMALL, runs_on_cpu_kernel
from modules.layers.affine import Conv2d, Linear


class Maxout(nn.Module):
    """The maximum over each run of `pieces` adjacent entries along `dim`."""

    def __init__(self, pieces: int, dim: int = 1) -> None:
        super().__init__()
        if pieces < 1:
            raise ValueError(f"pieces must be at least 1, not {pieces}")
        self.pieces, self.dim = pieces, dim

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[self.dim] % self.pieces:
            raise ValueError(f"{x.shape[self.dim]} features do not divide into units of {self.pieces} pieces")
        pieces = x.movedim(self.dim, -1).unflatten(-1, (-1, self.pieces))
        if runs_on_cpu_kernel(x) and x.numel() >= SMALL:
            from modules.kernels.elementwise import MAX_PIECES, largest  # Numba loads only where it is used

            if self.pieces <= MAX_PIECES:
                return largest(pieces).movedim(-1, self.dim)
        return pieces.max(dim=-1).values.movedim(-1, self.dim)

    def extra_repr(self) -> str:
        return f"pieces={self.pieces}"


class UntiedBias(nn.Module):
    """One bias for every channel and position."""

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(channels, height, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bias.to(x.dtype)


class MaxoutLinear(nn.Sequential):
    """(..., in_features) to (..., units)."""

    def __init__(self, in_features: int, units: int, pieces: int) -> None:
        super().__init__(Linear(in_features, units * pieces), Maxout(pieces, dim=-1))


class MaxoutConv2d(nn.Sequential):
    """(N, in_channels, H, W) to (N, units, H', W')."""

    def __init__(
        self, in_channels: int, units: int, pieces: int, kernel_size: int, stride: int = 1, padding: int = 0
    ) -> None:
        super().__init__(Conv2d(in_channels, units * pieces, kernel_size, stride, padding), Maxout(pieces, dim=-3))


@torch.no_grad()
def max_norm_(weight: Tensor, limit: float) -> None:
    """Shrink, in place, each filter `weight[i]` whose L2 norm is above `limit`."""
    dtype = torch.promote_types(weight.dtype, torch.float32)
    norm = torch.linalg.vector_norm(weight, dim=tuple(range(1, weight.dim())), keepdim=True, dtype=dtype)
    weight.mul_(limit / norm.clamp(min=limit))
