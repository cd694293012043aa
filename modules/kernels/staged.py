"""Convolution with large filters, in stages that all threads share: transform, multiply, transform back."""

import torch
from torch import Tensor

from modules.kernels.matmul import batched_product
from modules.kernels.panels import from_panels, to_panels
from modules.kernels.tiles import empty_spectrum, filter_spectra, filter_taps, image_plans

CHUNK_BYTES = 6 * 2**20  # transformed tiles of this size stay in the last-level cache
CHUNK_TILES = 192  # but each pass over the transformed filters must serve this many


def _times(tiles: Tensor, filters: Tensor) -> Tensor:
    out = empty_spectrum(tiles, len(tiles), tiles.shape[1], filters.shape[2])
    batched_product(tiles, filters, out)
    return out


def _packed(matrices: Tensor) -> Tensor:
    return to_panels(matrices, matrices.shape[3])[:, :, 0]


class Staged:
    """Images are (N, H, W, C) here, and weights (k, k, outputs, inputs)."""

    def __init__(self, x: Tensor, weight: Tensor, pad: int, tile: int) -> None:
        self.tile, (self.side, _, outputs, inputs) = tile, weight.shape
        self.of_input, self.of_output = image_plans(x, outputs, self.side, pad, tile)
        tile_bytes = self.of_input.products**2 * (inputs + outputs) * x.element_size()
        tiles = len(x) * self.of_input.down * self.of_input.across
        images = -(-len(x) // max(1, tiles // max(CHUNK_BYTES // tile_bytes, CHUNK_TILES)))
        self.chunks = [slice(first, first + images) for first in range(0, len(x), images)]

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor, out: Tensor) -> None:
        filters = filter_spectra(_packed(weight.mT), self.tile)
        for chunk in self.chunks:
            spectrum = _times(self.of_input.gather(x[chunk]), filters)
            spectrum[0] += bias
            self.of_output.scatter(spectrum, out[chunk])

    def backward(self, x: Tensor, weight: Tensor, grad: Tensor, grad_x: Tensor | None) -> tuple[Tensor, Tensor]:
        """Fills `grad_x`, and returns the gradients of the weight and the bias."""
        filters = weight if grad_x is None else filter_spectra(_packed(weight), self.tile)
        grad_filters = empty_spectrum(x, self.of_input.products**2, *weight.shape[2:])
        grad_bias = x.new_zeros(weight.shape[2])
        for chunk in self.chunks:
            spectrum = self.of_output.gather(grad[chunk])
            grad_bias += spectrum[0].sum(dim=0)
            if grad_x is not None:
                self.of_input.scatter(_times(spectrum, filters), grad_x[chunk])
            batched_product(spectrum.mT, self.of_input.gather(x[chunk]), grad_filters, add=chunk.start > 0)
        grad_weight = torch.empty_like(weight)
        from_panels(filter_taps(grad_filters, self.tile, self.side)[:, :, None], grad_weight)
        return grad_weight, grad_bias
