"""Convolution with fewer multiplications: Winograd's and Fourier's methods as three matrices, and the choice of one.

Along one axis, y = outputsᵀ [(weights g) ⊙ (inputs d)] correlates a tile d with a kernel g.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

WINOGRAD_POINTS = (1, 0, -1, 2, -0.5)  # with infinity; more points would cost accuracy in float32
MAX_FOURIER_TILE = 24


class Transform(NamedTuple):
    """Row 0 of `outputs` is all ones, so product 0 is where a bias goes."""

    inputs: np.ndarray  # (products, tile + kernel - 1)
    weights: np.ndarray  # (products, kernel)
    outputs: np.ndarray  # (products, tile)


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
    return Transform(np.linalg.lstsq(pairs, meets.astype(float), rcond=None)[0], weights, outputs)


def _transform_cost(products: int, side: int, channels: int) -> float:
    """In multiply-adds of a large matrix product. The constants were fitted to timings."""
    return (1.5 * products * side * (products + side) + 24 * products**2) * max(channels, 32)


@lru_cache(4096)
def best_tile(images: int, inputs: int, outputs: int, height: int, width: int, kernel: int) -> int | None:
    """The cheapest tile for an output of (images, outputs, height, width), or None if direct convolution is."""

    def cost(tile: int) -> float:
        products, tiles = _products(tile, kernel), images * math.ceil(height / tile) * math.ceil(width / tile)
        each = products**2 * inputs * outputs + _transform_cost(products, tile + kernel - 1, inputs)
        each += _transform_cost(products, tile, outputs)
        return tiles * each + _transform_cost(products, kernel, inputs * outputs) * 2 + 1e7

    largest = MAX_FOURIER_TILE if kernel > 3 else len(WINOGRAD_POINTS) + 2 - kernel
    tile = min(range(2, largest + 1), key=cost)
    direct = images * height * width * inputs * outputs * kernel**2
    return tile if cost(tile) < 1.1 * direct else None
