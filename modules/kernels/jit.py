"""Compiles a loop nest with Numba and calls it on tensors, with as many threads as torch uses."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import torch

# Numba's cache notices changes to a kernel's own file, but not to the helpers that it calls.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

helper: Callable[[Callable[..., Any]], Any] = numba.njit(error_model="numpy", no_cpython_wrapper=True)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    function.__qualname__ += f"_{_SOURCES:08x}"
    compiled = numba.njit(parallel=True, nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # neither the install nor the home folder is writable
        compiled.enable_caching()
    threads = 0

    def launch(*args: Any) -> None:
        nonlocal threads
        if threads != torch.get_num_threads():
            threads = torch.get_num_threads()
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
            if torch.get_num_threads() != threads:  # starting Numba's pool resets OpenMP's thread count
                torch.set_num_threads(threads)
        compiled(*(a.numpy(force=True) if isinstance(a, torch.Tensor) else a for a in args))

    return launch


def widened(x: torch.Tensor) -> torch.Tensor:
    """Numba has no half-precision types, and every such value is exact in float32."""
    return x if x.dtype == torch.float64 else x.float()


def nhwc(x: torch.Tensor) -> torch.Tensor:
    """(N, C, H, W) as a contiguous (N, H, W, C): a view, if x is channels-last."""
    return x.permute(0, 2, 3, 1).contiguous()


def empty_image(like: torch.Tensor, images: int, channels: int, height: int, width: int) -> torch.Tensor:
    strides = (height * width * channels, 1, width * channels, channels)
    return like.new_empty_strided((images, channels, height, width), strides)
