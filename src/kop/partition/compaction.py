"""One pass of compaction: it keeps the latest record of each key, and drops aborted records.

Sealed ledgers are rewritten oldest first, and each new one replaces its sources in one compare-and-set. So a crash
leaves a log in which some prefix is compacted, and a tombstone never goes before the records that it deletes.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from math import inf

from kop.errors import OffsetOutOfRangeError, StorageError
from kop.ledger.catalog import AbortedBatches
from kop.ledger.chain import LedgerInfo
from kop.ledger.cursor import Cursors
from kop.ledger.entry import EntryScanner
from kop.partition.pacing import InflationPace
from kop.partition.policy import PartitionPolicy
from kop.partition.rewriting import Rewrite
from kop.partition.snapshots import PartitionState
from kop.records.batch import CONTROL, TRANSACTIONAL
from kop.records.cleaning import LatestOffsets
from kop.records.pulsar.cleaning import compact_message
from kop.records.pulsar.message import FROM_KAFKA, HIDES_KEYS, ValidMessage

MAX_KEY_MAP_BYTES = 32 * 1024 * 1024
"""With more keys than fit, a pass covers a part of the log, and the next one goes on from there."""

_READ_SIZE = 64 * 1024  # The loop runs between reads.
_LATEST_HORIZON_MS = 2**61
_NO_VALUE, _NULL_VALUE, _EMPTY_VALUE = -2, -1, 0  # As sizes.


class _InterruptedError(Exception):
    """The broker is stopping, or the log has changed under the pass. What is left falls due again."""


class Compactor:
    def __init__(
        self, cursors: Cursors, state: PartitionState, policy: PartitionPolicy, should_stop: Callable[[], bool]
    ) -> None:
        assert policy.compaction is not None
        self._cursors = cursors
        self._managed = cursors.log
        self._state = state
        self._compaction = policy.compaction
        self._max_ledger_bytes = policy.rollover.max_bytes
        # Retention goes by a ledger's newest record, so one that kept taking in later ledgers would never expire.
        self._max_ledger_age_ms = policy.rollover.max_age_ms if policy.retention.time_ms > 0 else inf
        self._should_stop = should_stop
        self._now_ms = cursors.log.context.clock.now_ms()
        self._latest = LatestOffsets()
        self._pace = InflationPace()
        self._mapped_to = cursors.log.chain.clean_offset
        self._with_records: set[int] = set()  # Producers whose current transaction has records left.
        self._has_met_hidden_keys = False

    async def run(self, stable_offset: int) -> None:
        def may_compact(ledger: LedgerInfo) -> bool:
            is_old_enough = (
                not self._compaction.min_lag_ms or self._now_ms - ledger.newest_ms >= self._compaction.min_lag_ms
            )
            is_settled = ledger.end_offset <= stable_offset and is_old_enough
            # An open ledger that has confirmed nothing yet ends where the clean ones do.
            return ledger.sealed and (is_settled or ledger.end_offset <= self._mapped_to)

        ledgers = list(takewhile(may_compact, self._managed.chain.ledgers))
        if not self._is_due(ledgers):
            return
        try:
            await self._state.save()  # What the dropped batches said of their producers must outlive them.
            await self._map_keys(ledgers[-1].end_offset)
            for group in self._groups([ledger for ledger in ledgers if ledger.first_offset < self._mapped_to]):
                await self._rewrite(group)
        except (_InterruptedError, OffsetOutOfRangeError):
            return
        except StorageError:
            if self._managed.error is None:  # Otherwise the partition has reported it, or has been deleted.
                raise

    def _is_due(self, ledgers: Sequence[LedgerInfo]) -> bool:
        dirty = [ledger for ledger in ledgers if ledger.end_offset > self._mapped_to]
        dirty_size, size = (sum(ledger.length for ledger in each) for each in (dirty, ledgers))
        return (
            dirty_size > self._compaction.min_dirty_ratio * size
            or 0 < dirty_size == size
            or any(self._compaction.is_overdue(ledger, self._now_ms) for ledger in dirty)
            or any(ledger.delete_horizon_ms and ledger.delete_horizon_ms <= self._now_ms for ledger in ledgers)
        )

    async def _map_keys(self, end_offset: int) -> None:
        async for entries, aborted in self._read(self._mapped_to, end_offset):
            while entries.next_entry():
                header = entries.header()
                shows_keys = not (header.attributes & CONTROL or entries.flags & HIDES_KEYS)
                if shows_keys and not aborted.cover(header.producer_id, entries.last_offset):
                    await self._pace.look_into(entries, partial(self._note_keys, entries))
                self._mapped_to = entries.last_offset + 1
                if self._latest.size >= MAX_KEY_MAP_BYTES:
                    return

    def _note_keys(self, entry: EntryScanner) -> None:
        self._latest.add(entry.batch())

    def _groups(self, ledgers: Sequence[LedgerInfo]) -> Iterator[list[LedgerInfo]]:
        """Small ledgers are merged, but not across epochs, because consumers ask where each epoch ended."""
        group: list[LedgerInfo] = []
        size = 0
        for ledger in ledgers:
            if group and (
                ledger.epoch != group[0].epoch
                or size + ledger.length > self._max_ledger_bytes
                or ledger.last_append_ms - group[0].created_ms > self._max_ledger_age_ms
            ):
                yield group
                group, size = [], 0
            group.append(ledger)
            size += ledger.length
        if group:
            yield group

    async def _rewrite(self, old: list[LedgerInfo]) -> None:
        rewrite = Rewrite(self._managed, old)
        await rewrite.start()
        try:
            async for entries, aborted in self._read(old[0].first_offset, old[-1].end_offset):
                while entries.next_entry():
                    left = await self._pace.look_into(entries, partial(self._clean, entries, aborted))
                    rewrite.add(left, entries.last_offset, entries.publish_time)
                await rewrite.keep_pace()
            new = await rewrite.finish()
            if self._managed.error is not None or new.end_offset != old[-1].end_offset:
                raise _InterruptedError
        except Exception:
            await rewrite.discard()
            raise
        # If this fails, its outcome is unknown. The log's next open deletes whichever ledgers it does not list.
        clean_offset = max(self._managed.chain.clean_offset, min(new.end_offset, self._mapped_to))
        if not await self._managed.swap(old, new, clean_offset):
            raise _InterruptedError

    def _clean(self, entries: EntryScanner, aborted: AbortedBatches) -> memoryview | ValidMessage | None:
        """What is left of an entry has the entry's format."""
        if entries.flags & HIDES_KEYS:
            self._has_met_hidden_keys = True
        if entries.flags & HIDES_KEYS or entries.last_offset >= self._mapped_to:
            return _unchanged(entries)
        header = entries.header()
        if header.attributes & CONTROL:
            if header.producer_id in self._with_records:
                self._with_records.remove(header.producer_id)
                return _unchanged(entries)
        elif aborted.cover(header.producer_id, entries.last_offset):
            return None
        horizon_ms = min(self._now_ms + self._compaction.delete_retention_ms, _LATEST_HORIZON_MS)
        batch = entries.batch()
        cleaned = self._latest.clean(batch, self._now_ms, horizon_ms, self._tombstone_size(entries))
        if cleaned is None:
            return None
        if header.attributes & (TRANSACTIONAL | CONTROL) == TRANSACTIONAL:
            self._with_records.add(header.producer_id)
        if cleaned is batch:
            return _unchanged(entries)
        return compact_message(entries.message(), cleaned) if entries.is_pulsar else cleaned

    def _tombstone_size(self, entries: EntryScanner) -> int:
        """The producer's protocol decides. A tombstone stays while a message that it may delete cannot be removed."""
        if self._has_met_hidden_keys:
            return _NO_VALUE
        return _EMPTY_VALUE if entries.is_pulsar and not entries.flags & FROM_KAFKA else _NULL_VALUE

    async def _read(self, start_offset: int, end_offset: int) -> AsyncIterator[tuple[EntryScanner, AbortedBatches]]:
        log_start = self._managed.chain.start_offset
        cursor = self._cursors.at(offset := max(start_offset, log_start), end_offset)
        while frames := await cursor.read(_READ_SIZE):
            if self._should_stop() or self._managed.error is not None or self._managed.chain.start_offset > offset:
                raise _InterruptedError
            yield EntryScanner(frames), AbortedBatches(self._state.transactions.aborted_between(offset, cursor.offset))
            offset = cursor.offset


def _unchanged(entries: EntryScanner) -> memoryview | ValidMessage:
    return entries.message() if entries.is_pulsar else entries.payload()
