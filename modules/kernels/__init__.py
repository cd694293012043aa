"""Fast paths behind the layers. Each is tested against its layer's plain PyTorch form."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_enabled = True


@contextmanager
def fast_paths(enabled: bool) -> Iterator[None]:
    """Turn every kernel on or off inside a `with` block."""
    global _enabled
    before, _enabled = _enabled, enabled
    try:
        yield
    finally:
        _enabled = before


def is_traced() -> bool:
    """Compilers, tracers and `torch.func` cannot follow code that reads raw memory."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()


def runs_on_cpu_kernel(x: torch.Tensor) -> bool:
    ordinary = not is_traced() and type(x) in (torch.Tensor, torch.nn.Parameter)
    return _enabled and ordinary and x.is_cpu and x.is_floating_point() and x.numel() > 0
