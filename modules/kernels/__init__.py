"""Fast paths behind the layers. Each is tested against its layer's plain PyTorch form."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

SMALL = 2**15  # with fewer elements, calling an elementwise kernel takes longer than torch does

_enabled, _triton = True, False


@contextmanager
def fast_paths(enabled: bool, triton: bool = False) -> Iterator[None]:
    """Turn every kernel on or off inside a `with` block. The Triton kernel runs only when it is asked for."""
    global _enabled, _triton
    before, (_enabled, _triton) = (_enabled, _triton), (enabled, triton)
    try:
        yield
    finally:
        _enabled, _triton = before


def is_traced() -> bool:
    """Compilers, tracers and `torch.func` cannot follow code that reads raw memory."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()


def _runs_on_kernel(x: torch.Tensor) -> bool:
    ordinary = not is_traced() and type(x) in (torch.Tensor, torch.nn.Parameter)
    return ordinary and _enabled and x.is_floating_point() and x.numel() > 0


def runs_on_cpu_kernel(x: torch.Tensor) -> bool:
    return _runs_on_kernel(x) and x.is_cpu


def runs_on_triton_kernel(x: torch.Tensor) -> bool:
    return _runs_on_kernel(x) and _triton and x.is_cuda and x.element_size() in (2, 4)
