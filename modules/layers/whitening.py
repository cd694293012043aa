"""A frozen first layer that decorrelates small patches, after Page's and Jordan's CIFAR-10 nets."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EPSILON = 5e-4  # added to each eigenvalue, as a share of the patches' mean square


class PatchWhitening(nn.Module):
    """(N, C, H, W) to (N, 8C, H, W): each 2x2 patch's principal components and their negatives, rectified.

    The components have a mean square near 1 on the images given to `fit`. Until then the output is 0.
    """

    filters: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.out_channels = 8 * channels
        self.register_buffer("filters", torch.zeros(4 * channels, self.out_channels))

    @staticmethod
    def _patches(x: Tensor) -> Tensor:
        """(N, H, W, 4C). The last row and column are repeated, so that the size is kept."""
        padded = F.pad(x, (0, 1, 0, 1), mode="replicate").permute(0, 2, 3, 1)
        return torch.cat([padded[:, :-1, :-1], padded[:, :-1, 1:], padded[:, 1:, :-1], padded[:, 1:, 1:]], dim=3)

    @torch.no_grad()
    def fit(self, images: Tensor) -> None:
        patches = self._patches(images).flatten(0, 2).cpu().double()
        values, vectors = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = vectors * (values + EPSILON * values.mean()).clamp(min=1e-12).rsqrt()
        self.filters.copy_(torch.cat([filters, -filters], dim=1))

    def forward(self, x: Tensor) -> Tensor:
        return (self._patches(x) @ self.filters).relu_().permute(0, 3, 1, 2)
