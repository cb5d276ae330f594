"""Keeps the loop responsive while the broker looks into stored batches, which may inflate to many times their size."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from kop.ledger.deliveries import LARGE, Delivery
from kop.ledger.entry import EntryScanner
from kop.system.heavy_work import run_heavy

T = TypeVar("T")

_TURN_SIZE = 256 * 1024


class InflationPace:
    def __init__(self) -> None:
        self._size_this_turn = 0

    async def look_into(self, entry: EntryScanner, work: Callable[[], T]) -> T:
        """Work on a large entry runs on a thread, so it must touch nothing that others use."""
        size = Delivery(entry).inflated_size
        if size > LARGE:
            return await run_heavy(work)
        self._size_this_turn += size
        if self._size_this_turn > _TURN_SIZE:
            self._size_this_turn = size
            await asyncio.sleep(0)
        return work()
