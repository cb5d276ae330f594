"""Reads a consumer's next batches while it is busy with the last ones, so that replaying a log keeps both at work."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from kop.errors import KopError
from kop.ledger.batches import quick_part, small_batches
from kop.ledger.entry import gather_payloads
from kop.partition.partition import Partition
from kop.system.clock import Clock, Timer

MAX_READ_AHEAD_BYTES = 32 * 1024 * 1024
"""For all consumers together."""

WORTH_READING_AHEAD = 256 * 1024
_KEPT_MS = 3000


class Place(NamedTuple):
    """Where a read starts, and all that decides what it finds there."""

    partition: Partition
    offset: int
    committed_only: bool
    epoch: int
    forgotten_history: tuple[int, int]


def place_in(partition: Partition, offset: int, committed_only: bool) -> Place:
    chain = partition.log.chain
    return Place(partition, offset, committed_only, chain.epoch, chain.forgotten_history)


class Batches(NamedTuple):
    buffers: list[memoryview]
    size: int
    next_offset: int
    limit: int
    """What it was read under, and so what it counts as."""
    read_at_ms: int


class ReadAhead:
    """It reads only what is in memory or in the page cache, and one partition in each turn of the loop."""

    def __init__(self, clock: Clock) -> None:
        self._ready: dict[Place, Batches] = {}
        self._clock = clock
        self._planned: dict[Place, int] = {}
        self._is_reading = False
        self._free_bytes = MAX_READ_AHEAD_BYTES
        self._expiry: Timer | None = None
        self._is_closed = False

    def plan(self, place: Place, limit: int) -> None:
        if 0 < limit <= self._free_bytes and not (self._is_closed or place in self._planned or place in self._ready):
            self._free_bytes -= limit
            self._planned[place] = limit
            if not self._is_reading:
                self._is_reading = True
                asyncio.get_running_loop().call_soon(self._read_next)

    def is_idle(self) -> bool:
        return self._free_bytes == MAX_READ_AHEAD_BYTES

    def find(self, place: Place) -> Batches | None:
        """If the place is only planned, the plan is dropped, since the fetch will read it."""
        self._free_bytes += self._planned.pop(place, 0)
        return self._ready.get(place)

    def forget(self, place: Place) -> None:
        self._free_bytes += self._ready.pop(place).limit

    def close(self) -> None:
        self._is_closed = True
        self._planned.clear()
        self._ready.clear()
        if self._expiry is not None:
            self._expiry.cancel()

    def _read_next(self) -> None:
        self._is_reading = bool(self._planned)
        if not self._is_reading:
            return
        asyncio.get_running_loop().call_soon(self._read_next)
        place = next(iter(self._planned))
        limit = self._planned.pop(place)
        self._free_bytes += limit
        with suppress(KopError):  # The fetch itself will meet the error, and report it.
            if batches := self._read(place, limit):
                self._ready[place] = batches
                self._free_bytes -= limit
                self._expiry = self._expiry or self._clock.call_later(_KEPT_MS, self._expire)

    def _read(self, place: Place, limit: int) -> Batches | None:
        partition = place.partition
        if place != place_in(partition, place.offset, place.committed_only):
            return None
        cursor = partition.cursor(place.offset, partition.readable_end(place.committed_only))
        frames = cursor.read_nowait(limit, False)
        if not frames:
            return None
        buffers: list[memoryview] = []
        if rest := frames[gather_payloads(frames, buffers) :]:
            end, work = quick_part(rest)
            if work < 0 or end < len(rest):
                return None
            buffers.append(small_batches(rest))
        return Batches(buffers, sum(map(len, buffers)), cursor.offset, limit, self._clock.monotonic_ms())

    def _expire(self) -> None:
        too_old_ms = self._clock.monotonic_ms() - _KEPT_MS
        for place in [place for place, batches in self._ready.items() if batches.read_at_ms <= too_old_ms]:
            self.forget(place)
        self._expiry = self._clock.call_later(_KEPT_MS, self._expire) if self._ready else None
