"""Compiles a loop nest with Numba and calls it on tensors, with as many threads as torch uses."""

from collections.abc import Callable
from typing import Any

import numba
import torch


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    compiled = numba.njit(parallel=True, nogil=True, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither the install nor the home folder is writable: compile in each process
        pass

    def launch(*args: Any) -> None:
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if torch.get_num_threads() != threads:  # starting Numba's pool resets OpenMP's thread count
            torch.set_num_threads(threads)
        compiled(*(a.detach().numpy() if isinstance(a, torch.Tensor) else a for a in args))

    return launch


def widened(x: torch.Tensor) -> torch.Tensor:
    """Numba has no half-precision types, and every such value is exact in float32."""
    return x if x.dtype == torch.float64 else x.float()
