"""Reads a partition as its consumers may see it: up to the stable offset, and without markers or aborted records."""

import sys
from bisect import bisect_right
from collections.abc import AsyncIterator
from copy import copy
from operator import attrgetter

from kop.broker.subscriptions.contract import LastMessage
from kop.errors import OffsetOutOfRangeError
from kop.ledger.catalog import AbortedBatches
from kop.ledger.deliveries import LARGE, Delivery, deliveries
from kop.partition.partition import Partition
from kop.records.pulsar.cleaning import without_first
from kop.records.pulsar.fitting import fitted
from kop.system.heavy_work import run_heavy

READ_SIZE = 128 * 1024
_PROBE_SIZE = 8 * 1024


class LogEntry:
    """The `Entry` of the dispatchers."""

    __slots__ = (
        "_max_payload",
        "_prepared",
        "broker_time_ms",
        "chunk_of",
        "deliver_at_ms",
        "end_offset",
        "ends_message",
        "first_offset",
        "id",
        "is_hidden",
        "stored",
    )

    def __init__(self, stored: Delivery, aborted: AbortedBatches, max_payload: int) -> None:
        self.stored = stored
        self._max_payload = max_payload
        self._prepared: memoryview | None = None
        self.first_offset = stored.span_start
        self.id = stored.first_offset
        self.end_offset = stored.last_offset + 1
        self.deliver_at_ms = stored.deliver_at_time
        self.chunk_of = stored.chunk_uuid
        self.ends_message = stored.ends_message
        self.broker_time_ms = stored.append_time
        producer_id = stored.transactional_producer_id
        self.is_hidden = (
            stored.is_marker or stored.is_empty or (producer_id >= 0 and aborted.cover(producer_id, stored.last_offset))
        )

    def visible(self) -> int:
        if self.is_hidden:
            return 0
        stored = self.stored
        count = self.end_offset - stored.first_offset
        everything = (1 << count) - 1
        present = everything if stored.message_count == count else everything ^ stored.removed
        return present >> (self.id - stored.first_offset)

    def key(self) -> bytes | None:
        return self.stored.sticky_key

    def body(self) -> memoryview:
        if self._prepared is not None:
            return self._prepared
        body, cut_off = self.stored.body(), self.id - self.stored.first_offset
        return fitted(without_first(body, cut_off) if cut_off else body, self._max_payload)

    def cost(self) -> int | None:
        """How many bytes dealing it goes through, or None if `prepare` must come first. Release `stored` after."""
        stored = self.stored
        is_sent_as_stored = stored.is_native and self.id == stored.first_offset and stored.size <= self._max_payload
        if self.is_hidden or is_sent_as_stored:
            return stored.size
        if self._prepared is not None:
            return max(len(self._prepared), stored.size)
        return stored.inflated_size if stored.inflated_size <= LARGE else None

    def prepare(self) -> None:
        """Does the slow work on a large entry, and keeps the results. It is for a thread."""
        self.key()
        self._prepared = self.body() if self.visible() else memoryview(b"")

    def cut_at(self, offset: int) -> "LogEntry":
        """If the offset lies within it, its rest as a batch of its own. Each message keeps its offset.

        Unless it acknowledges by batch index, the C++ client never acknowledges a batch that it got only a part of.
        """
        if not self.id < offset < self.end_offset or self.stored.is_encrypted:
            return self
        rest = copy(self)
        rest.id, rest._prepared = offset, None
        return rest


def index_of(entries: list[LogEntry], offset: int) -> int | None:
    """Which of these consecutive entries holds the offset, if one does."""
    if not entries or not entries[0].first_offset <= offset < entries[-1].end_offset:
        return None
    return bisect_right(entries, offset, key=attrgetter("end_offset"))


def read_nowait(partition: Partition, offset: int, size: int, max_payload: int = sys.maxsize) -> list[LogEntry] | None:
    """From the entry that holds the offset. Returns None if the read has to wait for storage."""
    cursor = partition.cursor(offset, partition.stable_offset)
    frames = cursor.read_nowait(size)
    return None if frames is None else _entries(partition, frames, offset, cursor.offset, max_payload)


async def read(partition: Partition, offset: int, size: int, max_payload: int = sys.maxsize) -> list[LogEntry]:
    """From the entry that holds the offset, or from the log's start if retention has taken that."""
    while True:
        history = partition.log.chain.forgotten_history
        offset = max(offset, partition.start_offset)
        cursor = partition.cursor(offset, partition.stable_offset)
        try:
            frames = await cursor.read(size)
        except OffsetOutOfRangeError:
            if partition.start_offset <= offset:
                raise
        else:
            # If history has been forgotten meanwhile, so may these entries' aborts.
            if history == partition.log.chain.forgotten_history:
                return _entries(partition, frames, offset, cursor.offset, max_payload)


async def offset_at(partition: Partition, publish_time_ms: int) -> int:
    """The first message published at or after the time. It bisects, as Pulsar does, so it takes the times to rise."""
    low, high = partition.start_offset, partition.stable_offset
    found = high
    while low < high:
        middle = (low + high) // 2
        entry = await anext(_visible(partition, middle, high, _PROBE_SIZE), None)
        if entry is not None and entry.stored.publish_time < publish_time_ms:
            low = entry.end_offset
        else:
            high = middle if entry is None else min(middle, entry.first_offset)
            found = found if entry is None else entry.id
    return max(found, partition.start_offset)


async def last_message(partition: Partition) -> LastMessage | None:
    """The last one that a consumer would get. A reader waits for it, so it must not be a marker."""
    end, step = partition.stable_offset, 1
    while end > partition.start_offset:
        first, last = max(end - step, partition.start_offset), None
        async for entry in _visible(partition, first, end, READ_SIZE):
            last = entry
        if last is not None:
            is_compacted = last.stored.message_count < last.end_offset - last.id
            is_slow = is_compacted and last.cost() is None
            index = (await run_heavy(last.visible) if is_slow else last.visible()).bit_length() - 1
            is_deleted = last.id + index < partition.start_offset
            return None if is_deleted else LastMessage(last.id, index if last.stored.is_batch else -1)
        end, step = first, step * 4
    return None


async def _visible(partition: Partition, offset: int, end: int, size: int) -> AsyncIterator[LogEntry]:
    while offset < end and (entries := await read(partition, offset, size)):
        for entry in entries:
            if entry.first_offset < end and not entry.is_hidden:
                yield entry
        offset = entries[-1].end_offset


def _entries(partition: Partition, frames: memoryview, first: int, end: int, max_payload: int) -> list[LogEntry]:
    aborted = AbortedBatches(partition.aborted_between(first, end))
    return [LogEntry(stored, aborted, max_payload) for stored in deliveries(frames)]
