"""Settings of the whole process, which only the command line may change."""

import ctypes
import os
import platform
import signal
import sys
import time

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGUSR1") if hasattr(signal, name)]
DEBUG_VARIABLE = "APP_DEBUG"
STARTED = time.perf_counter()  # the command line imports this module first

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """By default glibc unmaps each large activation when it is freed, and every step faults its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def set_up() -> None:
    keep_freed_memory()
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks Linux for huge pages
    for number in STOP_SIGNALS:  # as process 1 of a container, a signal with no handler would be ignored
        signal.signal(number, lambda received, _: sys.exit(128 + received))


def explain(error: Exception) -> str | None:
    """One message for an error that the user can act on. None means that it needs its traceback."""
    if os.environ.get(DEBUG_VARIABLE):
        return None
    if isinstance(error, MemoryError) or "out of memory" in str(error) or "can't allocate memory" in str(error):
        return f"out of memory: lower data.batch_size or the net's size ({str(error).partition(chr(10))[0]})"
    if isinstance(error, ValueError | OSError | FloatingPointError):
        return str(error)
    return str(error) if type(error).__name__ == "MisconfigurationException" else None
