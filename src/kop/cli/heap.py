"""Tells glibc when to give freed memory back to the kernel. Other C libraries are left to themselves."""

import asyncio
import ctypes
import mmap
import time
from contextlib import suppress
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 32 * 1024 * 1024
_CHECK_INTERVAL_S = 1.0
_IDLE_BELOW_SHARE = 0.1

_libc = ctypes.CDLL(None)
IS_GLIBC = hasattr(_libc, "gnu_get_libc_version")


def keep_freed_memory() -> None:
    """Faulting a large buffer in again costs more than the read that fills it."""
    if IS_GLIBC:
        _libc.mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES // 4)
        _libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


class Trimmer:
    """By itself glibc shrinks only the heap's top, so one live block there would keep a whole burst resident."""

    def __init__(self) -> None:
        self._least_bytes = resident_bytes()

    def check(self, busy_share: float) -> None:
        resident = resident_bytes()
        if resident - self._least_bytes > _KEPT_BYTES and busy_share < _IDLE_BELOW_SHARE:
            _libc.malloc_trim(ctypes.c_size_t(0))
            self._least_bytes = resident_bytes()
        else:
            self._least_bytes = min(self._least_bytes, resident)


async def trim_when_idle() -> None:
    with suppress(OSError):  # There is no /proc.
        trimmer = Trimmer()
        while IS_GLIBC:
            cpu_before = time.process_time()
            await asyncio.sleep(_CHECK_INTERVAL_S)
            with suppress(OSError):  # No file descriptor is free just now.
                trimmer.check((time.process_time() - cpu_before) / _CHECK_INTERVAL_S)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
