"""Convolution with fewer multiplications: Winograd's and Fourier's methods as three matrices, and the choice of one.

Along one axis, y = outputsᵀ [(weights g) ⊙ (inputs d)] correlates a tile d with a kernel g.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

WINOGRAD_POINTS = (1, 0, -1, 2, -0.5, -2, 0.5)  # with infinity; more points would cost accuracy in float32
MAX_FOURIER_TILE = 24
MAX_FUSED_FILTERS = 2**20  # transformed weights, of which each thread keeps its own gradient


class Transform(NamedTuple):
    """Row 0 of `outputs` is all ones, so product 0 is where a bias goes."""

    inputs: np.ndarray  # (products, tile + kernel - 1)
    weights: np.ndarray  # (products, kernel)
    outputs: np.ndarray  # (products, tile)


class Method(NamedTuple):
    tile: int  # the side of the outputs that are computed together; 1 is the direct method
    fused: bool  # the filters are small enough for each thread to run through them alone


def _products(tile: int, kernel: int) -> int:
    span = tile + kernel - 1
    return span if span <= len(WINOGRAD_POINTS) + 1 else span + (span - 1) // 2


def _evaluations(span: int, terms: int) -> np.ndarray:
    """Rows that evaluate a polynomial of `terms` coefficients at enough points for a product of `span`."""
    powers = np.arange(terms)
    if span <= len(WINOGRAD_POINTS) + 1:
        return np.array([*(float(point) ** powers for point in WINOGRAD_POINTS[: span - 1]), powers == terms - 1])
    # Roots of unity. One complex product is three real ones, of projections 60 degrees apart.
    phases = [(0,) if 2 * f in (0, span) else (0, 1, 2) for f in range(span // 2 + 1)]
    return np.array([np.cos(np.pi * (2 * f * powers / span + p / 3)) for f, each in enumerate(phases) for p in each])


@cache
def transform(tile: int, kernel: int) -> Transform:
    span = tile + kernel - 1
    outputs, weights = _evaluations(span, tile), _evaluations(span, kernel)
    # `inputs` is whatever makes output i and tap j meet input i + j, and no other.
    meets = np.add.outer(np.arange(tile), np.arange(kernel)).reshape(-1, 1) == np.arange(span)
    pairs = np.einsum("pi,pj->ijp", outputs, weights).reshape(tile * kernel, -1)
    matrices = np.linalg.lstsq(pairs, meets.astype(float), rcond=None)[0], weights, outputs
    return Transform(*(np.where(abs(m - m.round()) < 1e-12, m.round(), m) for m in matrices))  # exact zeros and ones


@lru_cache(4096)
def best_method(
    images: int, inputs: int, outputs: int, height: int, width: int, kernel: int, threads: int
) -> Method | None:
    """The cheapest way to an output of (images, outputs, height, width), or None if torch's own is.

    Costs are in multiply-adds of a large matrix product. The constants follow timings of the papers' layers.
    """

    def estimate(tile: int) -> tuple[float, Method]:
        products, tiles = _products(tile, kernel), images * math.ceil(height / tile) * math.ceil(width / tile)
        filters = products**2 * inputs * 16 * math.ceil(outputs / 16)
        fused = filters <= MAX_FUSED_FILTERS and images >= threads and tiles >= 24 * threads
        moved = products**2 * (max(inputs, 16) + max(outputs, 16)) * (products + (12 if fused else 30))
        return (tiles + (40 * threads if fused else 70) + 3 * products) * filters + tiles * moved + 1e7, Method(
            tile, fused
        )

    largest = MAX_FOURIER_TILE if kernel > 3 else len(WINOGRAD_POINTS) + 2 - kernel
    cost, method = min(map(estimate, range(2, largest + 1)))
    return method if cost < 1.25 * (images * height * width + 100) * inputs * outputs * kernel**2 else None
