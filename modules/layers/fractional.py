"""Fractional max-pooling (Graham, arXiv 1412.6071)."""

import math
from collections.abc import Sequence
from typing import TypeVar, get_args

import torch
from torch import Tensor

from modules.layers import regions
from modules.layers.draws import RandomLayer
from modules.layers.pooling import max_pool_regions
from modules.layers.regions import Regions, SequenceKind, WindowKind

Number = TypeVar("Number", int, float)


def _by_axis(name: str, value: Number | Sequence[Number]) -> tuple[Number, ...]:
    values = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(values) != 2:
        raise ValueError(f"{name} takes one value, or one each for height and width, not {value}")
    return values


class FractionalMaxPool2d(RandomLayer):
    """Max-pooling over irregular windows, drawn for each image and shared by its channels, in `eval()` too.

    Args:
        ratio: Shrink n inputs to floor(n / ratio + 0.5), kept within 1 to n - 1. One value, or (height, width).
        output_size: The output's size, instead of `ratio`.
        sequence: `pseudorandom` spreads the long and short steps evenly; `random` shuffles them.
        windows: `overlapping` windows have one width, as in the author's code; `disjoint` ones tile the input;
            `extended` ones are disjoint windows plus one cell, as in the paper's text.
        generator: The source of the draws. By default, torch's global generator for the input's device.
    """

    def __init__(
        self,
        ratio: float | Sequence[float] | None = None,
        output_size: int | Sequence[int] | None = None,
        sequence: SequenceKind = "pseudorandom",
        windows: WindowKind = "overlapping",
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        if (ratio is None) == (output_size is None):
            raise ValueError("give either ratio or output_size")
        self.ratio = None if ratio is None else _by_axis("ratio", ratio)
        self.output_size = None if output_size is None else _by_axis("output_size", output_size)
        if not all(1 < r < math.inf for r in self.ratio or ()):
            raise ValueError(f"ratio is input size / output size and must be above 1, not {ratio}")
        if not all(isinstance(m, int) and m >= 1 for m in self.output_size or ()):
            raise ValueError(f"output_size must be a whole number of at least 1, not {output_size}")
        for name, value, kinds in ("sequence", sequence, SequenceKind), ("windows", windows, WindowKind):
            if value not in get_args(kinds):
                raise ValueError(f"{name} must be one of {', '.join(get_args(kinds))}, not {value!r}")
        self.sequence, self.windows, self.generator = sequence, windows, generator

    def sizes(self, height: int, width: int) -> tuple[int, ...]:
        """The output's height and width."""
        sizes = self.output_size or tuple(map(regions.output_size, (height, width), self.ratio or ()))
        if not (0 < sizes[0] < height and 0 < sizes[1] < width):
            wanted = f"to {sizes[0]}x{sizes[1]}" if self.output_size else "further"
            raise ValueError(f"cannot pool {height}x{width} {wanted}: each axis must shrink, to 1 at the least")
        return sizes

    def draw(self, images: int, size: Sequence[int], device: torch.device) -> tuple[Regions, Regions]:
        """Windows for the rows and the columns of `images` inputs of `size`."""

        def make(generator: torch.Generator | None, draws: int = 1) -> list[Regions]:
            source = device if generator is None else generator.device
            return [
                regions.fractional_regions(n, m, self.sequence, self.windows, draws, source, generator)
                for n, m in zip(size, self.sizes(*size), strict=True)
            ]

        rows, columns = make(self.generator, images) if self.shared_seed is None else self.shared_draw(size, make)
        return Regions(rows.spans.to(device), rows.widest), Regions(columns.spans.to(device), columns.widest)

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 3:
            return self.forward(x[None])[0]
        if x.dim() != 4:
            raise ValueError(f"expected (N, C, H, W) or (C, H, W), not shape {tuple(x.shape)}")
        return max_pool_regions(x, *self.draw(x.shape[0], x.shape[2:], x.device))

    def extra_repr(self) -> str:
        size = f"ratio={self.ratio}" if self.ratio else f"output_size={self.output_size}"
        return f"{size}, sequence={self.sequence}, windows={self.windows}"
