"""Pooling windows along one axis, in exact integer arithmetic."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import torch
from torch import Tensor

SequenceKind = Literal["pseudorandom", "random"]
WindowKind = Literal["overlapping", "disjoint", "extended"]


class Regions(NamedTuple):
    spans: Tensor  # (draws, outputs, 2) int64: each window's [start, end)
    widest: int  # no window is wider

    def cells(self) -> Tensor:
        """(draws, outputs * widest) input positions; a narrower window repeats its last one."""
        start, end = self.spans[..., :1], self.spans[..., 1:]
        return torch.minimum(start + torch.arange(self.widest, device=start.device), end - 1).flatten(1)


def output_size(inputs: int, ratio: float) -> int:
    return min(max(math.floor(inputs / ratio + 0.5), 1), inputs - 1)


def input_size(outputs: int, ratio: float) -> int:
    return max(math.floor(outputs * ratio + 0.5), outputs + 1)


def pseudorandom_boundaries(length: int, steps: int, offset: Tensor) -> Tensor:
    """floor(α(i + u)) - floor(αu) for α = length / steps, which depends on u only through offset = floor(length·u)."""
    return (length * torch.arange(steps + 1, device=offset.device) + offset % steps) // steps


def _boundaries(
    length: int, steps: int, sequence: SequenceKind, draws: int, device: torch.device, generator: torch.Generator | None
) -> Tensor:
    """(draws, steps + 1) points from 0 to `length`, whose steps differ by at most one."""
    if steps == 0:
        return torch.zeros(draws, 1, dtype=torch.int64, device=device)
    if sequence == "pseudorandom":
        return pseudorandom_boundaries(
            length, steps, torch.randint(length, (draws, 1), device=device, generator=generator)
        )
    order = torch.randint(2**62, (draws, steps), device=device, generator=generator).argsort(dim=1)
    sizes = (order < length % steps) + length // steps
    return torch.nn.functional.pad(sizes.cumsum(dim=1), (1, 0))


def fractional_regions(
    inputs: int,
    outputs: int,
    sequence: SequenceKind,
    windows: WindowKind,
    draws: int,
    device: torch.device,
    generator: torch.Generator | None = None,
) -> Regions:
    side = -(-inputs // outputs)
    if windows == "overlapping":  # the author's code: windows of one width, at irregular starts
        start = _boundaries(inputs - side, outputs - 1, sequence, draws, device, generator)
        return Regions(torch.stack([start, start + side], dim=2), side)
    edge = _boundaries(inputs, outputs, sequence, draws, device, generator)
    if windows == "disjoint":
        return Regions(torch.stack([edge[:, :-1], edge[:, 1:]], dim=2), side)
    return Regions(torch.stack([edge[:, :-1], (edge[:, 1:] + 1).clamp(max=inputs)], dim=2), side + 1)


def regular_count(inputs: int, size: int, stride: int) -> int:
    return -(-max(inputs - size, 0) // stride) + 1


@lru_cache(256)
def regular_regions(inputs: int, size: int, stride: int, device: torch.device) -> Regions:
    """Evenly spaced windows that reach the edge, where the last is clipped."""
    start = stride * torch.arange(regular_count(inputs, size, stride), device=device)
    return Regions(torch.stack([start, (start + size).clamp(max=inputs)], dim=1)[None], size)
