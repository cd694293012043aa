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

# Only kernels call helpers, which allocate nothing and so need not count references.
_LEAN: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
helper: Callable[[Callable[..., Any]], Any] = numba.njit(error_model="numpy", **_LEAN)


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
