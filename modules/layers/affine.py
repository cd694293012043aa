"""Drop-in `nn.Conv2d` and `nn.Linear`. On the CPU, the shapes alone choose the fastest way to compute them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from modules.kernels import runs_on_cpu_kernel
from modules.kernels.layout import MAX_WINDOW_AREA, Pooling, nhwc
from modules.kernels.transforms import Method, best_method
from modules.layers.pooling import max_pool_regions
from modules.layers.regions import Regions

# The kernels have been timed on x86 alone. Elsewhere torch's own operations run.
_X86_VECTORS = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def _kernels_apply(x: Tensor, weight: Tensor) -> bool:
    """Torch keeps half precision, and the inputs that it should refuse."""
    if not (runs_on_cpu_kernel(x) and _X86_VECTORS) or torch.is_autocast_enabled("cpu"):
        return False
    fits = x.dim() == weight.dim() and x.shape[1] == weight.shape[1]
    return fits and weight.is_cpu and x.dtype == weight.dtype and x.element_size() >= 4


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if _kernels_apply(x, weight) and len(x) >= 32 and weight.numel() >= 2**17:
        from modules.kernels.linear import BEATS_TORCH, linear  # Numba loads only where it is used

        if BEATS_TORCH:
            return linear(x, weight, bias)
    return F.linear(x, weight, bias)


class Conv2d(nn.Conv2d):
    """Uses Winograd's or Fourier's method where that is cheaper."""

    def sizes(self, height: int, width: int) -> tuple[int, ...]:
        """The output's height and width, at stride 1."""
        return tuple(n + 2 * int(self.padding[i]) - self.kernel_size[i] + 1 for i, n in enumerate((height, width)))

    def _method(self, x: Tensor, pools: bool) -> Method | None:
        side, pad = self.kernel_size[0], self.padding[0]
        usual = (self.stride, self.dilation, self.groups, self.padding_mode) == ((1, 1), (1, 1), 1, "zeros")
        square = isinstance(pad, int) and (self.kernel_size, self.padding) == ((side, side), (pad, pad))
        if not (usual and square and int(pad) < side > 1 and _kernels_apply(x, self.weight)):
            return None
        size, threads = self.sizes(*x.shape[2:]), torch.get_num_threads()
        if max(size) < 2 or min(size) < 1:
            return None
        if self.in_channels <= 4 and not x.requires_grad and len(x) >= threads:  # a net's first layer
            return Method(tile=1, fused=True) if pools or self.in_channels > 1 else None
        return best_method(len(x), self.in_channels, self.out_channels, *size, side, threads)

    def _on_kernel(self, x: Tensor, method: Method, pooling: Pooling | None = None) -> Tensor:
        from modules.kernels.convolution import convolution

        return convolution(x, self.weight, self.bias, int(self.padding[0]), method, pooling)

    def forward(self, x: Tensor) -> Tensor:
        if method := self._method(x, pools=False):
            return self._on_kernel(x, method)
        one_pixel = (x.shape[2:], self.padding, self.dilation, self.groups) == (self.kernel_size, (0, 0), (1, 1), 1)
        if one_pixel and _kernels_apply(x, self.weight):
            return _linear(nhwc(x).flatten(1), nhwc(self.weight).flatten(1), self.bias)[..., None, None]
        return super().forward(x)

    def pooled(self, x: Tensor, rows: Regions, columns: Regions, slope: float = 1.0) -> Tensor:
        """The output, max-pooled, through a leaky ReLU. A kernel does all three while an image is in the cache."""
        if rows.widest * columns.widest <= MAX_WINDOW_AREA and (method := self._method(x, pools=True)):
            return self._on_kernel(x, method, Pooling(rows.spans, columns.spans, columns.widest, slope))
        out = max_pool_regions(self(x), rows, columns)
        return out if slope == 1 else F.leaky_relu_(out, slope)


class Linear(nn.Linear):
    """Uses this package's matrix product on the processors where that beats torch's."""

    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.weight, self.bias)
