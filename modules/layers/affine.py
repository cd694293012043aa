"""Drop-in `nn.Conv2d` and `nn.Linear`. On the CPU, the shapes alone choose the fastest way to compute them."""

import torch
from torch import Tensor, nn

from modules.kernels import runs_on_cpu_kernel
from modules.kernels.transforms import best_tile

# The kernels have been timed on x86 alone. Elsewhere torch's own operations run.
_X86_VECTORS = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def _kernels_apply(x: Tensor, weight: Tensor) -> bool:
    """Torch keeps half precision, and the inputs that it should refuse."""
    if not (runs_on_cpu_kernel(x) and _X86_VECTORS) or torch.is_autocast_enabled("cpu"):
        return False
    fits = x.dim() == weight.dim() and x.shape[1] == weight.shape[1]
    return fits and weight.is_cpu and x.dtype == weight.dtype and x.element_size() >= 4


class Conv2d(nn.Conv2d):
    """Uses Winograd's or Fourier's method where that is cheaper."""

    def _tile(self, x: Tensor) -> int | None:
        side, pad = self.kernel_size[0], self.padding[0]
        usual = (self.stride, self.dilation, self.groups, self.padding_mode) == ((1, 1), (1, 1), 1, "zeros")
        if not (usual and isinstance(pad, int) and (self.kernel_size, self.padding) == ((side, side), (pad, pad))):
            return None
        height, width = (n + 2 * pad - side + 1 for n in x.shape[2:])
        if side == 1 or pad >= side or min(height, width) < 1:
            return None
        return best_tile(len(x), self.in_channels, self.out_channels, height, width, side)

    def forward(self, x: Tensor) -> Tensor:
        if _kernels_apply(x, self.weight) and (tile := self._tile(x)):
            from modules.kernels.convolution import convolution  # Numba loads only where it is used

            return convolution(x, self.weight, self.bias, int(self.padding[0]), tile)
        return super().forward(x)


class Linear(nn.Linear):
    """Uses this package's matrix product on the processors where that beats torch's."""

    def forward(self, x: Tensor) -> Tensor:
        if _kernels_apply(x, self.weight) and len(x) >= 32 and self.weight.numel() >= 2**17:
            from modules.kernels.linear import BEATS_TORCH, linear

            if BEATS_TORCH:
                return linear(x, self.weight, self.bias)
        return super().forward(x)
