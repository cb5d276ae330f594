"""A partition: its appends, its reads, and its spells of being owned by this broker."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from kop.errors import (
    DamageError,
    DiskFullError,
    KopError,
    NotOwnerError,
    OffsetOutOfRangeError,
    StaleCoordinatorError,
    StaleProducerEpochError,
    StorageError,
    UnknownTopicError,
)
from kop.ledger.catalog import AbortedRange
from kop.ledger.context import LedgerContext
from kop.ledger.cursor import NO_STOP, Cursor, Cursors
from kop.ledger.managed import ManagedLedger
from kop.ledger.waiters import Waiter
from kop.partition.compaction import Compactor
from kop.partition.deduplication import DUPLICATE, Interruptions
from kop.partition.loading import Loader
from kop.partition.policy import PartitionPolicy
from kop.partition.producers import FirstAttempts
from kop.partition.snapshots import PartitionState, delete_snapshot
from kop.partition.upkeep import keep_up, trim
from kop.records.batch import TRANSACTIONAL, BatchHeader, place_batch
from kop.records.markers import Marker, build_marker
from kop.records.pulsar.from_kafka import message_from_batch
from kop.records.pulsar.message import ValidMessage
from kop.records.validation import ValidBatch

log = logging.getLogger(__name__)

ANYTHING = 2**62
"""Told to watchers in place of a size, when the partition has changed in some other way than by growing."""


class Partition:
    """Dormant until it is taken up: it holds no storage, and whatever is asked of it raises NotOwnerError.

    While owned it loads in the background, and reloads by itself after a failed write. Reads go on during a reload.
    """

    def __init__(
        self,
        label: str,
        log_name: str,
        policy: PartitionPolicy,
        context: LedgerContext,
        on_change: Callable[["Partition"], None],
    ) -> None:
        self.label = label
        self._take_policy(policy)
        self.is_owned = False
        self.loading: asyncio.Future[None] | None = None
        """Set until the first attempt to load has ended. Requests wait for it; they do not wait for a reload."""
        self.error: KopError | None = NotOwnerError()
        """Why appends are refused, if they are."""
        self.watchers: set[Callable[[int], None]] = set()
        """Each is told how many bytes have become readable."""
        self.bytes_in = self.records_in = self.bytes_out = self.records_out = 0
        """Since the broker started. Whoever serves a read counts it."""
        self._log_name = log_name
        self._context = context
        self._has_room = context.store.has_room
        self._on_change = on_change
        self._cursors: Cursors | None = None
        self._state: PartitionState | None = None
        self._writable: tuple[ManagedLedger, PartitionState] | None = None
        self._first_attempts = FirstAttempts()
        self._interruptions = Interruptions(policy.deduplication.max_producers)
        self._reported: set[str] = set()
        self._loader: Loader | None = None
        self._has_lease: Callable[[], bool] | None = None

    def check_owned(self) -> None:
        """Unlike `is_owned`, this knows of a lease that ran out while the process was paused."""
        if not self.is_owned:
            raise self._refusal()
        if self._has_lease is not None and not self._has_lease():
            raise NotOwnerError

    @property
    def cursors(self) -> Cursors:
        """Raises if there is nothing to read from."""
        return self.readable()

    def readable(self) -> Cursors:
        """As `cursors`, for compiled callers."""
        if self._cursors is None:
            raise self._refusal()
        return self._cursors

    @property
    def log(self) -> ManagedLedger:
        return self.readable().log

    @property
    def leader_epoch(self) -> int:
        return self.readable().log.epoch

    @property
    def start_offset(self) -> int:
        return self.readable().log.start_offset

    @property
    def end_offset(self) -> int:
        """The high watermark: all before it is durable."""
        return self.readable().log.end_offset

    @property
    def state(self) -> PartitionState:
        if self._state is None:
            raise self._refusal()
        return self._state

    @property
    def stable_offset(self) -> int:
        """Every transaction that has a record before it has durably ended."""
        return self.readable_end(True)

    def readable_end(self, committed_only: bool) -> int:
        managed = self.readable().log
        if not committed_only or self._state is None or not self._state.transactions.unstable:
            return managed.end_offset
        return max(self._state.transactions.stable_offset(managed.end_offset), managed.chain.start_offset)

    def ends_at(self, offset: int, committed_only: bool) -> bool:
        return self._cursors is not None and self.readable_end(committed_only) == offset

    def aborted_between(self, start_offset: int, end_offset: int) -> list[AbortedRange]:
        """Compaction has removed the records of those that ended before its offset, and may remove their markers."""
        return self.state.transactions.aborted_between(max(start_offset, self.log.chain.clean_offset), end_offset)

    def cursor(self, offset: int, stop_at: int = NO_STOP) -> Cursor:
        return self.readable().at(offset, stop_at)

    def set_policy(self, policy: PartitionPolicy) -> None:
        self._take_policy(policy)
        if self._cursors is not None:
            self._cursors.log.set_rollover(policy.rollover)

    def _take_policy(self, policy: PartitionPolicy) -> None:
        """Compiled code reads the copies without a call."""
        self.policy, self.batch_rules = policy, policy.batch_rules
        self._converts, self._uses_reserve = policy.stores_pulsar_format, policy.uses_reserve
        self.quick_inflate_limit = policy.quick_inflate_limit

    async def loaded(self) -> None:
        if self.loading is not None:
            await asyncio.shield(self.loading)

    async def ready(self) -> None:
        """Waits until the partition takes appends. Raises if the next attempt to load it fails."""
        if self._writable is None and self._loader is not None and not self._loader.attempt.done():
            await asyncio.shield(self._loader.attempt)
        if self._writable is None:
            raise self._refusal()

    def append(self, valid: ValidBatch, now_ms: int | None = None) -> int:
        """Queues the batch, unless it is a duplicate, and returns its base offset.

        Nobody may learn that offset before `when_durable` reports success. The batch is copied.
        For a transactional batch, the caller has made sure that the partition is enrolled in the transaction.
        """
        header = valid.header
        size = self._context.unconfirmed_bytes + header.size
        if self._writable is None or not self._has_room(size, self._uses_reserve):
            self.expect_retry(header)
            raise self._refusal()
        managed, state = self._writable
        if now_ms is None:
            now_ms = self._context.clock.now_ms()
        if header.producer_id < 0:
            return self._append(managed, state, valid, None, now_ms)
        if (stored_at := state.producers.check(header)) is not None:
            return stored_at
        if state.transactions.open and not header.has(TRANSACTIONAL):
            state.transactions.check_outside(header.producer_id)
        if state.producers.find(header.producer_id) is not None:
            return self._append(managed, state, valid, None, now_ms)
        self._first_attempts.check(header)
        base_offset = self._append(managed, state, valid, None, now_ms)
        managed.when_durable(partial(self._first_attempts.end, header.producer_id))
        return base_offset

    def expect_retry(self, header: BatchHeader) -> None:
        """Notes a batch that was refused for now, so that the producer's later ones cannot overtake it."""
        if header.producer_id >= 0 and (self._state is None or header.producer_id not in self._state.producers):
            self._first_attempts.begin(header)

    def append_message(self, valid: ValidMessage, deduplicate: bool, now_ms: int | None = None) -> int:
        """Queues a Pulsar producer's entry as it came, and returns its first offset, or else DUPLICATE.

        Nobody may learn either answer before `when_durable` reports success. With `deduplicate`, once a send has failed
        the producer's later ones are refused, until that one comes again or `resume_producer` is called.
        """
        note_outcome = partial(self._interruptions.note, valid.producer_name, valid.sequence_id, valid.chunk_id)
        size = self._context.unconfirmed_bytes + len(valid.body)
        if self._writable is None or not self._has_room(size, self._uses_reserve):
            note_outcome(refusal := self._refusal())
            raise refusal
        managed, state = self._writable
        if deduplicate:
            if not self._interruptions.admit(valid):
                raise StorageError("An earlier message of this producer was not stored, and has to come first.")
            if state.senders.has_stored(valid):
                return DUPLICATE
        if now_ms is None:
            now_ms = self._context.clock.now_ms()
        first_offset = managed.next_offset
        managed.append_message(valid, now_ms)
        state.senders.record(valid, managed.next_offset, now_ms)
        if deduplicate:
            managed.when_durable(note_outcome)
        self.bytes_in += len(valid.body)
        self.records_in += managed.next_offset - first_offset
        if state.count_bytes(len(valid.body)):
            self._context.tasks.start(self._snapshot(state))
        return first_offset

    async def resume_producer(self, name: str) -> int:
        """For a Pulsar producer that connects. Returns the last sequence id that is durable under its name, or -1."""
        await self.ready()
        last_sequence_id = self.state.senders.last_sequence_id(name)
        await self.durable()
        self._interruptions.end(name)
        return last_sequence_id

    def check_marker(self, marker: Marker) -> None:
        producer = self.state.producers.by_id.get(marker.producer_id)
        if producer is not None and marker.producer_epoch < producer.epoch:
            raise StaleProducerEpochError(f"Producer {marker.producer_id} has reached epoch {producer.epoch}.")
        if producer is not None and marker.coordinator_epoch < producer.coordinator_epoch:
            raise StaleCoordinatorError(f"Coordinator epoch {marker.coordinator_epoch} has been replaced.")

    def append_marker(self, marker: Marker) -> None:
        """Ends a transaction. Markers are written even when the disk is nearly full, because readers wait for them."""
        if self._writable is None:
            raise self._refusal()
        self.check_marker(marker)
        managed, state = self._writable
        now_ms = self._context.clock.now_ms()
        self._append(managed, state, build_marker(marker, now_ms), marker, now_ms)

    def append_copy(self, valid: ValidBatch, marker: Marker | None) -> None:
        """Queues another cluster's batch at its own base offset, whatever its producer's sequence or epoch.

        The entry's span covers the offsets from the log's end up to the batch, which have no records.
        """
        header, batch = valid.header, valid.batch
        if self._writable is None or not self._has_room(self._context.unconfirmed_bytes + header.size, False):
            raise self._refusal()
        managed, state = self._writable
        gap, now_ms = header.base_offset - managed.next_offset, self._context.clock.now_ms()
        assert gap >= 0, "a copy never overwrites"
        place_batch(batch, header.base_offset, managed.epoch)
        if self._converts and header.record_count:
            managed.append_message(message_from_batch(batch, now_ms), now_ms, gap)
        else:
            managed.append(batch, gap + header.last_offset_delta + 1, header.max_timestamp, now_ms)
        self._appended(managed, state, header, marker, header.base_offset, now_ms)

    async def skip_to(self, offset: int) -> None:
        """Deletes every record, and goes on from an offset past the end. Nothing may be appended meanwhile."""
        if self._writable is None:
            raise self._refusal()
        await self._writable[1].skip_to(offset)
        self._changed(ANYTHING)

    def marker_guard(self, producer_id: int) -> tuple[int, int]:
        """Changes whenever one of the producer's transactions may have ended here."""
        producer = self.state.producers.by_id.get(producer_id)
        return self.leader_epoch, -1 if producer is None else producer.last_marker_offset

    def _append(
        self, managed: ManagedLedger, state: PartitionState, valid: ValidBatch, marker: Marker | None, now_ms: int
    ) -> int:
        base_offset = managed.next_offset
        if self._converts:
            managed.append_message(valid.converted or message_from_batch(valid.batch, now_ms), now_ms)
        else:
            managed.append_batch(valid, now_ms)
        self._appended(managed, state, valid.header, marker, base_offset, now_ms)
        return base_offset

    def _appended(
        self,
        managed: ManagedLedger,
        state: PartitionState,
        header: BatchHeader,
        marker: Marker | None,
        base_offset: int,
        now_ms: int,
    ) -> None:
        if marker is None:
            self.bytes_in += header.size
            self.records_in += header.record_count
        if header.producer_id >= 0 and (ended := state.apply(header, marker, base_offset, now_ms)) is not None:
            managed.when_durable(partial(self._stabilize, state, ended))
        if state.count_bytes(header.size):
            self._context.tasks.start(self._snapshot(state))

    def _stabilize(self, state: PartitionState, first_offset: int, error: StorageError | None) -> None:
        if error is None:
            state.transactions.settle(first_offset)
            self._changed(ANYTHING)

    def when_durable(self, waiter: Waiter) -> None:
        """Calls `waiter(None)` once all appended so far is durable, which may be at once, or `waiter(error)`."""
        if self._writable is None:
            waiter(NotOwnerError() if isinstance(self.error, NotOwnerError) else StorageError(str(self.error)))
        else:
            managed = self._writable[0]
            managed.when_durable(waiter)

    async def durable(self) -> None:
        """As `when_durable`, for callers that can afford a future."""
        if self._writable is None:
            raise self._refusal()
        await self._writable[0].durable()

    async def maintain(self) -> None:
        """Rolls, snapshots and deletes whatever has fallen due."""
        loader = self._loader
        if self._writable is None or loader is None:
            return
        try:
            await keep_up(*self._writable, self.policy)
        except StorageError:
            if not loader.is_stopped:
                raise

    async def delete_before(self, offset: int) -> int:
        """Moves the start exactly to the offset, unless it is there or further already, and returns the start."""
        if self._writable is None:
            raise self._refusal()
        managed, state = self._writable
        if offset > managed.end_offset:
            raise OffsetOutOfRangeError(f"Offset {offset} is past the end of the log, {managed.end_offset}.")
        if offset > managed.chain.start_offset:
            await trim(managed, state, offset)
        return managed.chain.start_offset

    async def compact(self, should_stop: Callable[[], bool]) -> None:
        """Runs a pass of compaction if one is due."""
        loader = self._loader
        if self._writable is None or loader is None or self.policy.compaction is None:
            return
        managed, state = self._writable
        policy = self.policy
        compactor = Compactor(
            self.cursors, state, policy, lambda: should_stop() or loader.is_stopped or self.policy != policy
        )
        try:
            await compactor.run(self.stable_offset)
        except DamageError as error:
            self.report(error)
        except StorageError:
            if not loader.is_stopped:
                raise
        finally:
            state.transactions.forget_aborted_before(managed.chain.clean_offset)

    def report(self, error: StorageError) -> None:
        """Logs damage once, however often readers meet it."""
        if isinstance(error, DamageError) and str(error) not in self._reported and len(self._reported) < 100:
            self._reported.add(str(error))
            log.error("Partition %r: %s", self.label, error)

    def take_up(self, has_lease: Callable[[], bool] | None = None, on_loaded: Callable[[], None] | None = None) -> None:
        """Begins to load a dormant partition. `has_lease` turns false, for good, before another broker may own it.

        `on_loaded` is called after each attempt to load, since one that succeeds raises the epoch.
        """
        self.is_owned, self._has_lease = True, has_lease
        self.error = StorageError("The partition is loading.")
        self._loader = Loader(self, self._log_name, self._context, has_lease, on_loaded, self._loader)
        self.loading = self._loader.attempt
        self._on_change(self)

    def release(self) -> asyncio.Task[None]:
        """Goes dormant at once. The task finishes the appends under way, so that the next owner reads no entries."""
        assert self._loader is not None
        self._go_dormant(NotOwnerError())
        return self._context.tasks.start(self._loader.finish())

    def drop(self) -> None:
        """Goes dormant, and fails the appends under way: another broker may own the partition already."""
        self._go_dormant(NotOwnerError())
        if self._loader is not None:
            self._loader.give_up(NotOwnerError())

    async def close(self) -> None:
        """Leaves the partition so that the next load reads no entries."""
        if self._loader is None or not self.is_owned:
            return
        self._loader.stop()
        self.loading = None
        await self._loader.idle()
        if self._writable is not None:
            managed, state = self._writable
            self._refuse(StorageError("The broker is stopping."))
            await state.save()
            await managed.close()
            self._on_change(self)

    async def abandon(self) -> None:
        """Stops all use of the partition, because its topic is being deleted."""
        self._go_dormant(UnknownTopicError("The topic has been deleted."))
        if self._loader is not None:
            self._loader.give_up(StorageError("The topic has been deleted."))
            await self._loader.settled()

    def _go_dormant(self, error: KopError) -> None:
        self.is_owned, self.loading, self._cursors, self._state = False, None, None, None
        self._refuse(error)
        if self._loader is not None:
            self._loader.stop()
        self._changed(ANYTHING)

    @staticmethod
    async def delete(log_name: str, context: LedgerContext) -> None:
        await delete_snapshot(log_name, context.metadata)
        await ManagedLedger.delete(log_name, context)

    def grew(self, size: int) -> None:
        self._changed(size)

    def chain_changed(self) -> None:
        self._changed(0)

    def failed(self, error: StorageError) -> None:
        self._refuse(error)
        if self._loader is not None:
            self._loader.reload(error)

    def attempt_ended(self, outcome: tuple[ManagedLedger, PartitionState] | StorageError) -> None:
        if isinstance(outcome, StorageError):
            self.error = outcome
        else:
            managed, state = outcome
            self._first_attempts.forget_known(state.producers)
            managed.listener = self
            managed.set_rollover(self.policy.rollover)
            self._cursors, self._state, self._writable, self.error = Cursors(managed), state, outcome, None
        self.loading = None
        self._changed(ANYTHING)

    def _changed(self, size: int) -> None:
        self._on_change(self)
        if self.watchers:
            for watcher in tuple(self.watchers):
                watcher(size)

    def _refuse(self, error: KopError) -> None:
        self._writable = None
        self.error = error

    def _refusal(self) -> KopError:
        """A new exception each time, or one traceback would grow with every request."""
        if self.error is None:
            return DiskFullError("The disk has less room than minFreeDiskMB. Produces resume when there is more.")
        return type(self.error)(str(self.error))

    async def _snapshot(self, state: PartitionState) -> None:
        with suppress(StorageError):  # Maintenance tries again, and reports it.
            await state.save()
