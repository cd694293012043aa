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


def runs_on_cpu_kernel(x: torch.Tensor) -> bool:
    """Kernels read raw memory, which compilers, tracers and `torch.func` cannot follow."""
    return (
        _enabled
        and not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
        and not torch._C._are_functorch_transforms_active()
        and type(x) in (torch.Tensor, torch.nn.Parameter)
        and x.is_cpu
        and x.is_floating_point()
        and x.numel() > 0
    )
