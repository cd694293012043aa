"""The container of the papers' nets."""

import torch
from torch import Tensor, nn

from modules.kernels import runs_on_cpu_kernel
from modules.layers.window import run_in_window


class Stack(nn.Sequential):
    """Named layers in order, on channels-last images."""

    sparse_input = False  # the first layer's output is mostly zeros, and `run_in_window` can take the next ones

    def add(self, suffix: object = "", **layers: nn.Module | None) -> None:
        for name, layer in layers.items():
            if layer is not None:
                self.add_module(f"{name}{suffix}", layer.to(memory_format=torch.channels_last))  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        layers = iter(self)
        if self.sparse_input and runs_on_cpu_kernel(x) and not x.requires_grad:
            x = run_in_window(layers, next(layers)(x))
        if x.dim() == 4:
            x = x.contiguous(memory_format=torch.channels_last)
        for layer in layers:
            x = layer(x)
        return x
