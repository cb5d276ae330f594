"""Requests are answered on the event loop, so one that walks many partitions works in short turns."""

import asyncio
from time import perf_counter

_TURN_SECONDS = 0.002


class Turns:
    def __init__(self) -> None:
        self._ends = perf_counter() + _TURN_SECONDS

    async def give_way(self) -> None:
        """Lets the loop run if this turn is over."""
        if perf_counter() >= self._ends:
            await asyncio.sleep(0)
            self._ends = perf_counter() + _TURN_SECONDS
