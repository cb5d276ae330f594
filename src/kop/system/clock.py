"""Time."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    def now_ms(self) -> int:
        """Wall time, for what is stored. It can jump."""
        return time.time_ns() // 1_000_000

    def monotonic_ms(self) -> int:
        """Time for deadlines."""
        return time.monotonic_ns() // 1_000_000

    def call_later(self, delay_ms: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(delay_ms / 1000, callback)

    async def sleep(self, delay_ms: float) -> None:
        elapsed = asyncio.Event()
        timer = self.call_later(delay_ms, elapsed.set)
        try:
            await elapsed.wait()
        finally:
            timer.cancel()
