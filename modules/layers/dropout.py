"""The papers' kinds of dropout."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from modules.kernels import SMALL, is_traced, runs_on_cpu_kernel
from modules.layers.draws import RandomLayer


def _checked(p: float) -> float:
    if not 0 <= p < 1:
        raise ValueError(f"a dropout rate must be at least 0 and below 1, not {p}")
    return p


def _random_bits(shape: torch.Size) -> Tensor:
    """Uniform int16, seeded from torch's generator. Torch's own CPU dropout spends most of its time drawing."""
    words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-shape.numel() // 4))
    return torch.from_numpy(words.view(np.int16)[: shape.numel()]).view(shape)


class Dropout(RandomLayer):
    """Dropout of single elements.

    Args:
        p: The probability of dropping an element.
        rescale: Multiply what is kept by 1 / (1 - p). Maxout's input dropout does not, in training or at test.
        at_test: Keep sampling masks in `eval()`, for an ensemble over them.
    """

    def __init__(self, p: float = 0.5, rescale: bool = True, at_test: bool = False) -> None:
        super().__init__()
        self.p, self.rescale, self.at_test = _checked(p), rescale, at_test

    def forward(self, x: Tensor) -> Tensor:
        if self.p == 0 or not (self.training or self.at_test):
            return x
        scale = 1 / (1 - self.p) if self.rescale else 1.0
        if self.shared_seed is not None:
            kept = self.shared_draw(x.shape[1:], lambda source: torch.rand(x.shape[1:], generator=source) >= self.p)
            return x * kept.to(x) * scale
        if not x.is_cpu or is_traced() or x.numel() < SMALL:
            dropped = F.dropout(x, self.p)
            return dropped if self.rescale else dropped * (1 - self.p)
        cells = x.movedim(1, -1) if x.dim() == 4 else x  # images are channels-last
        bits, threshold = _random_bits(cells.shape), min(round(self.p * 2**16), 2**16 - 1) - 2**15
        if runs_on_cpu_kernel(x):
            from modules.kernels.elementwise import mask  # Numba loads only where it is used

            cells = mask(cells, bits, threshold, scale)
        else:
            cells = cells * (bits >= threshold) * scale
        return cells.movedim(-1, 1) if x.dim() == 4 else cells

    def extra_repr(self) -> str:
        return f"p={self.p}, rescale={self.rescale}, at_test={self.at_test}"


class ChannelDropout(nn.Module):
    """Graham's dropout: a fixed number of whole channels is kept, the same for the whole batch.

    Training does not rescale; evaluation multiplies by the fraction kept. Where `channels` is a multiple of 32,
    so is the number kept.
    """

    def __init__(self, channels: int, p: float) -> None:
        super().__init__()
        unit = 32 if channels % 32 == 0 else 1
        self.channels = channels
        self.kept = unit * max(1, int(channels * (1 - _checked(p)) / unit + 0.5))

    def forward(self, x: Tensor) -> Tensor:
        if self.kept == self.channels:
            return x
        if not self.training:
            return x * (self.kept / self.channels)
        mask = torch.rand(self.channels, device=x.device).argsort() < self.kept
        return x * mask.to(x.dtype).view(-1, *[1] * (x.dim() - 2))

    def extra_repr(self) -> str:
        return f"keeps {self.kept} of {self.channels}"
