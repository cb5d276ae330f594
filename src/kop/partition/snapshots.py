"""Snapshots of a partition's state, so that opening it replays only what came after."""

import asyncio
import logging
from contextlib import suppress
from typing import NamedTuple, Self

from kop import formats
from kop.errors import DamageError, NewerFormatError, VersionConflictError
from kop.ledger.cursor import Cursors
from kop.ledger.entry import EntryScanner
from kop.ledger.index import INDEX_INTERVAL
from kop.ledger.indexes import SCAN_SIZE
from kop.ledger.managed import ManagedLedger
from kop.ledger.replay_budget import ENTRY_COST
from kop.ledger.sketches import pack_sketch, sketch_key
from kop.metadata.store import ABSENT, Edit, MetadataStore, Versioned
from kop.partition.deduplication import Senders
from kop.partition.producers import Producers
from kop.partition.transactions import Transactions
from kop.records.batch import CONTROL, TRANSACTIONAL, BatchHeader
from kop.records.markers import Marker, read_marker
from kop.records.pulsar.message import FROM_KAFKA
from kop.records.reader import Reader

log = logging.getLogger(__name__)

SNAPSHOT_BYTES = 64 * 1024 * 1024
SNAPSHOT_INTERVAL_MS = 60_000
_FIRST_VERSION_WITH_SENDERS = 2
_ENTRY_COST = ENTRY_COST
_LEAST_COST_PER_SNAPSHOT_BYTE = 32  # So that a log with very many producers does not flood the metadata store.


class Snapshot(NamedTuple):
    offset: int
    producers: Producers
    transactions: Transactions
    senders: Senders


class PartitionState:
    """All that is derived from a log's entries. It runs ahead of the log's durable end; its snapshots never do."""

    def __init__(self, managed: ManagedLedger, snapshot: Snapshot, version: int) -> None:
        self.producers = snapshot.producers
        self.transactions = snapshot.transactions
        self.senders = snapshot.senders
        self.producers.spared = self.transactions.open
        self._bytes_since_snapshot = 0
        self._managed = managed
        self._budget = managed.context.replay_budget
        self._unreported_cost, self._least_cost = 0, self._budget.least_cost
        self._snapshot_offset = self._saved_offset = snapshot.offset  # The second is that of the last `save`.
        self._snapshot_version: int | None = version
        self._saved_ms = managed.context.clock.monotonic_ms()
        self._saving = asyncio.Lock()

    @classmethod
    async def load(cls, managed: ManagedLedger, max_senders: int) -> Self:
        stored = await managed.context.metadata.get(_key(managed.name))
        snapshot = _snapshot_in(stored, _key(managed.name), max_senders)
        # Only without the journal can a power loss take back entries that a snapshot covers.
        outran_the_log = snapshot.offset > managed.end_offset
        state = cls(managed, _blank(-1, max_senders) if outran_the_log else snapshot, _version_of(stored))
        if snapshot.offset < managed.chain.start_offset:  # Only a skip moves the start without a snapshot first.
            state.transactions.forget_all()
        await state._replay()
        if outran_the_log:
            await state.save()  # Before the log grows past the stale snapshot and makes it look right.
        return state

    def apply(self, header: BatchHeader, marker: Marker | None, offset: int, now_ms: int) -> int | None:
        """Takes in a producer's batch. Returns the first offset of the transaction that it ends, if it ends one."""
        producer = self.producers.record(header, offset, now_ms)
        if marker is not None:
            producer.coordinator_epoch, producer.last_marker_offset = marker.coordinator_epoch, offset
            return self.transactions.end(marker, offset)
        if header.has(TRANSACTIONAL):
            self.transactions.write(header.producer_id, header.producer_epoch, offset)
        return None

    def count_bytes(self, size: int) -> bool:
        """Returns True each time enough has been appended to call for `save`."""
        self._unreported_cost += size + _ENTRY_COST
        if self._unreported_cost >= self._least_cost:
            cost, self._unreported_cost = self._unreported_cost, 0
            self._budget.spend(self._save_for_budget, cost)
        self._bytes_since_snapshot += size
        if self._bytes_since_snapshot < SNAPSHOT_BYTES:
            return False
        self._bytes_since_snapshot = 0
        return True

    def snapshot_is_due(self) -> bool:
        age_ms = self._managed.context.clock.monotonic_ms() - self._saved_ms
        return age_ms >= SNAPSHOT_INTERVAL_MS and self._saved_offset != self._managed.end_offset

    async def save(self) -> None:
        """Covers at least what was durable at the call. The open ledger's index is saved too, for the same purpose."""
        managed = self._managed
        async with self._saving:
            if managed.next_offset == self._saved_offset:
                return
            await self._take_snapshot()
            self._saved_offset, self._saved_ms = self._snapshot_offset, managed.context.clock.monotonic_ms()
            if (ledger := managed.open_ledger) is not None and ledger.info.length > INDEX_INTERVAL:
                await managed.context.indexes.save(ledger.info.ledger_id, ledger.index)

    async def skip_to(self, offset: int) -> None:
        """Empties the log. No snapshot may pair its new end with the transactions that went with its records."""
        async with self._saving:
            await self._managed.skip_to(offset)
            self.transactions.forget_all()

    async def settled(self) -> None:
        """Waits for the snapshots under way."""
        self._budget.forget(self._save_for_budget)
        async with self._saving:
            pass

    async def _save_for_budget(self) -> None:
        """A cluster does this often, so it stores only the index's sketch, whose size does not grow with the ledger."""
        if not self._budget.for_successors:
            return await self.save()
        async with self._saving:
            await self._take_snapshot()

    async def _take_snapshot(self) -> None:
        managed, ledger = self._managed, self._managed.open_ledger
        offset = managed.next_offset
        if offset == self._snapshot_offset:
            return
        parts = (offset.to_bytes(8), self.transactions.pack(), self.senders.pack(), self.producers.pack())
        snapshot, others = formats.SNAPSHOT.pack(b"".join(parts)), []
        self._budget.forget(self._save_for_budget)
        self._unreported_cost = 0
        self._least_cost = max(self._budget.least_cost, _LEAST_COST_PER_SNAPSHOT_BYTE * len(snapshot))
        if self._budget.for_successors and ledger is not None:
            others.append(Edit(sketch_key(managed.name), pack_sketch(ledger.info.ledger_id, ledger.index)))
        await self._store(snapshot, others)
        self._snapshot_offset = offset

    async def _store(self, snapshot: bytes, others: list[Edit]) -> None:
        """By compare-and-set. A replaced owner's late write could else put back a snapshot whose entries are gone."""
        metadata, key = self._managed.context.metadata, _key(self._managed.name)
        while True:
            version, self._snapshot_version = self._snapshot_version, None
            if version is None:
                version = _version_of(await metadata.get(key))
            await self._managed.durable()  # It also raises unless the log was still ours when the version was read.
            with suppress(VersionConflictError):
                self._snapshot_version = (await metadata.commit([Edit(key, snapshot, version), *others]))[0]
                return

    async def _replay(self) -> None:
        cursor = Cursors(self._managed).at(max(self._snapshot_offset, self._managed.chain.start_offset))
        while frames := await cursor.read(SCAN_SIZE // 4):
            entries = EntryScanner(frames)
            while entries.next_entry():
                if entries.is_pulsar and not entries.flags & FROM_KAFKA:
                    self.senders.record(entries.message(), entries.last_offset + 1, entries.publish_time)
                elif (header := entries.header()).producer_id >= 0:
                    marker = read_marker(entries.batch()) if header.attributes & CONTROL else None
                    self.transactions.settle(self.apply(header, marker, header.base_offset, entries.publish_time))


async def delete_snapshot(log_name: str, metadata: MetadataStore) -> None:
    await metadata.delete(_key(log_name))


async def stored_snapshot(log_name: str, metadata: MetadataStore) -> Snapshot | None:
    """For direct readers, so without its senders."""
    stored = await metadata.get(_key(log_name))
    return None if stored is None else unpack_snapshot(stored.value, _key(log_name), max_senders=0)


def unpack_snapshot(data: bytes, where: str, max_senders: int) -> Snapshot:
    """Raises DamageError."""
    with formats.SNAPSHOT.reading(data, where) as body:
        reader = Reader(memoryview(body))
        offset, transactions, senders = reader.int64(), Transactions.unpack(reader), Senders(max_senders)
        if formats.SNAPSHOT.version_of(data) >= _FIRST_VERSION_WITH_SENDERS:
            senders.restore(reader)
        return Snapshot(offset, Producers.unpack(reader), transactions, senders)


def _version_of(stored: Versioned | None) -> int:
    return ABSENT if stored is None else stored.version


def _snapshot_in(stored: Versioned | None, key: str, max_senders: int) -> Snapshot:
    if stored is not None:
        try:
            return unpack_snapshot(stored.value, key, max_senders)
        except NewerFormatError:
            raise
        except DamageError as error:
            log.error("%s It is rebuilt from the entries.", error)
    return _blank(0, max_senders)


def _blank(offset: int, max_senders: int) -> Snapshot:
    return Snapshot(offset, Producers(), Transactions(), Senders(max_senders))


def _key(log_name: str) -> str:
    return f"/snapshots/{log_name}"
