"""The container of the papers' nets."""

import torch
from torch import Tensor, nn

from modules.kernels import runs_on_cpu_kernel
from modules.layers.affine import Conv2d
from modules.layers.fractional import FractionalMaxPool2d
from modules.layers.pooling import MaxPool2d
from modules.layers.window import pop_slope, run_in_window


class Stack(nn.Sequential):
    """Named layers in order, on channels-last images."""

    sparse_input = False  # the output of `field` is mostly zeros, and `run_in_window` can take the next layers

    def add(self, suffix: object = "", **layers: nn.Module | None) -> None:
        for name, layer in layers.items():
            if layer is not None:
                self.add_module(f"{name}{suffix}", layer.to(memory_format=torch.channels_last))  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        layers = list(self)
        shortcuts = runs_on_cpu_kernel(x) and not any(map(_is_watched, layers))
        if shortcuts and self.sparse_input and not x.requires_grad:
            while self.field in layers:
                x = layers.pop(0)(x)
            x = run_in_window(layers, x)
        if x.dim() == 4:
            x = x.contiguous(memory_format=torch.channels_last)
        while layers:
            layer, pool = layers.pop(0), layers[0] if layers else None
            if shortcuts and isinstance(layer, Conv2d) and isinstance(pool, FractionalMaxPool2d | MaxPool2d):
                del layers[0]
                x = layer.pooled(x, *pool.draw(len(x), layer.sizes(*x.shape[2:]), x.device), pop_slope(layers))
            else:
                x = layer(x)
        return x


def _is_watched(layer: nn.Module) -> bool:
    """A hook must see its layer's whole input and output."""
    return bool(layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks)
