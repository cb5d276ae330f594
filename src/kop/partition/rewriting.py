"""A ledger that is written in the background, to take the place of sealed ones."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from kop.errors import DiskFullError, StorageError
from kop.ledger.chain import LedgerInfo
from kop.ledger.managed import ManagedLedger
from kop.ledger.open_ledger import OpenLedger
from kop.records import read_header
from kop.records.batch import DELETE_HORIZON
from kop.records.cleaning import empty_batch
from kop.records.pulsar.message import ValidMessage

_MAX_UNCONFIRMED_BYTES = 1024 * 1024
MAX_SPAN = 2**30  # An entry's span is an int32.


class Rewrite:
    """Offsets stay continuous: an entry's span also covers the removed batches just before it."""

    _ledger: OpenLedger

    def __init__(self, managed: ManagedLedger, old: Sequence[LedgerInfo]) -> None:
        self._managed = managed
        self._context = managed.context
        self._old = old
        self._next_offset = old[0].first_offset
        self._written = 0
        self._delete_horizon_ms: int | None = None
        self._error: StorageError | None = None
        self._progress = asyncio.Event()

    async def start(self) -> None:
        self._check_room()
        writer = await self._managed.create_spare(self)
        first = self._old[0]
        info = LedgerInfo(writer.ledger_id, first.epoch, first.first_offset, first.first_offset)
        self._ledger = OpenLedger(writer, info, self._context.rollover, self._context)

    def add(self, left: memoryview | ValidMessage | None, last_offset: int, append_ms: int) -> None:
        """Takes what is left of each entry, in order: a Kafka batch, a Pulsar message or nothing."""
        span, epoch, heads = last_offset + 1 - self._next_offset, self._ledger.info.epoch, self._context.entry_heads
        if left is None:
            # A consumer at the ledger's end needs a batch to move past, even an empty one.
            if last_offset + 1 < self._old[-1].end_offset and span < MAX_SPAN:
                return
            left = empty_batch(last_offset, epoch)
        if isinstance(left, ValidMessage):
            header, payload = left.header, left.body
            head = heads.for_message(left, last_offset, span, epoch, append_ms)
        else:
            header, payload = read_header(left), left
            head = heads.for_kafka_batch(left, last_offset, span, header.max_timestamp, append_ms)
        if header.attributes & DELETE_HORIZON:
            self._delete_horizon_ms = min(self._delete_horizon_ms or header.base_timestamp, header.base_timestamp)
        self._ledger.append(head, payload, -1, self._next_offset, span, header.max_timestamp, append_ms)
        self._next_offset = last_offset + 1
        self._written += len(head) + len(payload)

    async def keep_pace(self) -> None:
        while self._error is None and self._written - self._ledger.info.length > _MAX_UNCONFIRMED_BYTES:
            self._progress.clear()
            await self._progress.wait()
        if self._error is not None:
            raise StorageError(str(self._error))
        self._check_room()

    async def finish(self) -> LedgerInfo:
        ledger = self._ledger
        await ledger.writer.seal()
        await self._context.indexes.save(ledger.info.ledger_id, ledger.index)
        return replace(
            ledger.info,
            sealed=True,
            created_ms=self._old[0].created_ms,
            last_append_ms=self._old[-1].last_append_ms,
            delete_horizon_ms=self._delete_horizon_ms,
        )

    async def discard(self) -> None:
        await self._managed.delete_spare(self._ledger.info)

    def confirmed(self, length: int) -> None:
        self._ledger.confirm(length)
        self._progress.set()

    def failed(self, error: StorageError) -> None:
        self._error = error
        self._progress.set()

    def _check_room(self) -> None:
        if not self._context.store.has_room(self._context.unconfirmed_bytes + _MAX_UNCONFIRMED_BYTES, False):
            raise DiskFullError("The disk has less room than minFreeDiskMB.")
