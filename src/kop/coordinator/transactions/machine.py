"""The transactional ids of one partition of `__consumer_offsets`. Ids here are the stored ones.

A transaction ends in three durable steps: the decision, a marker in each of its partitions, and the completion. After a
crash between them the markers are written again, which is harmless, because no new transaction starts before the third.
"""

from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

from kop.config.settings import Settings
from kop.coordinator.groups.messages import TopicPartition
from kop.coordinator.machine import Refusal, Step, Ticket
from kop.coordinator.quota import Share
from kop.coordinator.transactions.state import MAX_EPOCH, ProducerEpoch, Status, Transaction, pack_key, unpack_key
from kop.records import Record

MAX_TRANSACTIONAL_IDS = 100_000
MARKER_PATIENCE_MS = 2000
"""A reply waits this long for the markers, so that the client's next request does not bounce off them."""
_CHARACTERS_PER_ID = 1000
_PARTITIONS_PER_ID = 100


class Markers(Protocol):
    def write(self, transactional_id: str, producer: ProducerEpoch, commit: bool, where: set[TopicPartition]) -> None:
        """Keeps trying, and then has `TransactionMachine.complete` called."""

    def stop(self) -> None: ...


class Init(NamedTuple):
    timeout_ms: int
    presented: ProducerEpoch | None
    """What the producer had, if it is recovering from an error and not starting afresh."""
    spare_id: int
    """Used if a new producer id is needed."""


class End(NamedTuple):
    producer: ProducerEpoch
    commit: bool
    bumps_epoch: bool
    spare_id: int


class TransactionMachine:
    """Each id is the key of one timer: its transaction's timeout, the wait for its markers, or else its own expiry."""

    def __init__(self, settings: Settings, id_count: Share, markers: Markers) -> None:
        self._settings = settings
        self._id_count = id_count
        self._markers = markers
        self._by_id: dict[str, Transaction] = {}
        self._weights: dict[str, int] = {}
        self._awaiting_markers: dict[str, Callable[[Step], None]] = {}

    def init(self, step: Step, ticket: Ticket[ProducerEpoch], transactional_id: str, request: Init) -> None:
        """Gives the id to a new instance of its producer. Whatever the last one left open is aborted first."""
        stored = self._by_id.get(transactional_id)
        if not 0 < request.timeout_ms <= self._settings.kafka_transaction_max_timeout_ms:
            step.answer(ticket, Refusal.INVALID_TRANSACTION_TIMEOUT)
        elif stored is None and not self._id_count.of(transactional_id).has_room(_weight(transactional_id, 0)):
            step.answer(ticket, Refusal.POLICY_VIOLATION)
        elif stored is None:
            created = Transaction(request.spare_id, 0, request.timeout_ms)
            self._store(step, transactional_id, created)
            step.answer(ticket, created.producer)
        elif request.presented is not None and not _may_present(stored, request.presented):
            step.answer(ticket, Refusal.PRODUCER_FENCED)
        elif stored.status.is_ending:
            step.answer(ticket, Refusal.CONCURRENT_TRANSACTIONS)
        elif stored.status is Status.ONGOING:
            self._abort_and_fence(step, transactional_id, stored, may_recover=request.presented is not None)
            self._awaiting_markers[transactional_id] = lambda step: self.init(step, ticket, transactional_id, request)
        else:
            _renew_producer(stored, request)
            self._store(step, transactional_id, stored)
            step.answer(ticket, stored.producer)

    def add(
        self, step: Step, transactional_id: str, producer: ProducerEpoch, where: Collection[TopicPartition]
    ) -> Refusal | None:
        stored = self._writable(transactional_id, producer)
        if isinstance(stored, Refusal):
            return stored
        added = set(where) - stored.partitions
        growth = _weight(transactional_id, len(stored.partitions) + len(added)) - self._weights[transactional_id]
        if growth > 0 and not self._id_count.of(transactional_id).has_room(growth):
            return Refusal.POLICY_VIOLATION
        if stored.status is not Status.ONGOING:
            stored.status, stored.started_ms, stored.last_epoch = Status.ONGOING, step.now_ms, -1
        elif not added:
            return None
        stored.partitions |= added
        self._store(step, transactional_id, stored)
        return None

    def enrolled(self, transactional_id: str, producer: ProducerEpoch) -> frozenset[TopicPartition] | Refusal:
        stored = self._writable(transactional_id, producer)
        return stored if isinstance(stored, Refusal) else frozenset(stored.partitions)

    def end(self, step: Step, ticket: Ticket[ProducerEpoch], transactional_id: str, request: End) -> None:
        """Answers with the id and epoch of the producer's next transaction."""
        stored = self._by_id.get(transactional_id)
        if stored is None:
            step.answer(ticket, Refusal.INVALID_PRODUCER_ID_MAPPING)
        elif (verdict := _judge_end(stored, request)) is not None:
            step.answer(ticket, verdict)
        else:
            if request.bumps_epoch:
                stored.last_epoch, stored.epoch = stored.epoch, stored.epoch + 1
                stored.next_producer_id = request.spare_id if stored.epoch == MAX_EPOCH else -1
            following = stored.producer if stored.next_producer_id < 0 else ProducerEpoch(stored.next_producer_id, 0)
            self._decide(step, transactional_id, stored, commit=request.commit)
            self._awaiting_markers[transactional_id] = lambda step: step.answer(ticket, following)

    def complete(self, step: Step, transactional_id: str) -> None:
        stored = self._by_id[transactional_id]
        stored.status = Status.COMPLETE_COMMIT if stored.status.is_commit else Status.COMPLETE_ABORT
        stored.partitions = set()
        if stored.next_producer_id >= 0:
            stored.previous_producer_id, stored.producer_id = stored.producer_id, stored.next_producer_id
            stored.next_producer_id, stored.epoch, stored.last_epoch = -1, 0, -1
        self._store(step, transactional_id, stored)
        self._stop_awaiting(step, transactional_id)

    def describe(self, transactional_id: str) -> Transaction | Refusal:
        stored = self._by_id.get(transactional_id)
        return (
            Refusal.TRANSACTIONAL_ID_NOT_FOUND if stored is None else replace(stored, partitions=set(stored.partitions))
        )

    def list_all(self) -> list[tuple[str, int, Status, int]]:
        """Each id with its producer id, its status and when its latest transaction started."""
        return [(key, each.producer_id, each.status, each.started_ms) for key, each in self._by_id.items()]

    def replay(self, record: Record) -> None:
        self._set(unpack_key(record.key), None if record.value is None else Transaction.unpack(record.value))

    def resume(self, step: Step) -> None:
        for transactional_id, stored in self._by_id.items():
            self._follow_up(step, transactional_id, stored)

    def expire(self, step: Step, timer: Hashable) -> None:
        assert isinstance(timer, str)
        stored = self._by_id[timer]
        if stored.status.is_ending:
            self._stop_awaiting(step, timer)
        elif stored.status is Status.ONGOING:
            self._abort_and_fence(step, timer, stored, may_recover=True)
        else:
            self.delete(step, timer)

    def delete(self, step: Step, transactional_id: str) -> None:
        """For an id whose latest transaction is complete."""
        step.cancel(transactional_id)
        step.write(pack_key(transactional_id), None)
        self._set(transactional_id, None)

    def discard(self) -> None:
        self._markers.stop()
        self._id_count.give_back()

    def _writable(self, transactional_id: str, producer: ProducerEpoch) -> Transaction | Refusal:
        stored = self._by_id.get(transactional_id)
        if stored is None or stored.producer_id != producer.id:
            return Refusal.INVALID_PRODUCER_ID_MAPPING
        if stored.epoch != producer.epoch or stored.epoch == MAX_EPOCH:
            return Refusal.PRODUCER_FENCED
        return Refusal.CONCURRENT_TRANSACTIONS if stored.status.is_ending else stored

    def _abort_and_fence(self, step: Step, transactional_id: str, stored: Transaction, *, may_recover: bool) -> None:
        """The markers carry a new epoch, so that no partition takes more from the instance that had the old one."""
        stored.last_epoch = stored.epoch if may_recover else -1
        stored.epoch += 1
        self._decide(step, transactional_id, stored, commit=False)

    def _decide(self, step: Step, transactional_id: str, stored: Transaction, *, commit: bool) -> None:
        stored.status = Status.PREPARE_COMMIT if commit else Status.PREPARE_ABORT
        self._store(step, transactional_id, stored)

    def _stop_awaiting(self, step: Step, transactional_id: str) -> None:
        if (then := self._awaiting_markers.pop(transactional_id, None)) is not None:
            then(step)

    def _store(self, step: Step, transactional_id: str, stored: Transaction) -> None:
        stored.updated_ms = step.now_ms
        step.write(pack_key(transactional_id), stored.pack())
        self._set(transactional_id, stored)
        self._follow_up(step, transactional_id, stored)

    def _follow_up(self, step: Step, transactional_id: str, stored: Transaction) -> None:
        if stored.status.is_ending:
            delay_ms = MARKER_PATIENCE_MS
            marked = transactional_id, stored.producer, stored.status.is_commit, stored.partitions
            step.effects.append(partial(self._markers.write, *marked))
        elif stored.status is Status.ONGOING:
            delay_ms = stored.started_ms + stored.timeout_ms - step.now_ms
        else:
            delay_ms = stored.updated_ms + self._settings.kafka_transactional_id_expiration_ms - step.now_ms
        step.schedule(transactional_id, delay_ms)

    def _set(self, transactional_id: str, stored: Transaction | None) -> None:
        weight = 0 if stored is None else _weight(transactional_id, len(stored.partitions))
        if growth := weight - self._weights.pop(transactional_id, 0):
            self._id_count.of(transactional_id).add(growth)
        if stored is None:
            self._by_id.pop(transactional_id, None)
        else:
            self._by_id[transactional_id], self._weights[transactional_id] = stored, weight


def _weight(transactional_id: str, partitions: int) -> int:
    """A long id, or one with a wide transaction, counts as several. So the limit on ids bounds their memory too."""
    return 1 + len(transactional_id) // _CHARACTERS_PER_ID + partitions // _PARTITIONS_PER_ID


def _may_present(stored: Transaction, presented: ProducerEpoch) -> bool:
    if presented.id == stored.producer_id:
        return presented.epoch in (stored.epoch, stored.last_epoch)
    return _missed_new_id(stored, presented)


def _missed_new_id(stored: Transaction, presented: ProducerEpoch) -> bool:
    is_unused = stored.epoch == 0 and stored.status is not Status.ONGOING
    return presented.id == stored.previous_producer_id and presented.epoch >= MAX_EPOCH - 1 and is_unused


def _renew_producer(stored: Transaction, request: Init) -> None:
    """A producer that presents the epoch before the current one has missed a bump, and is told of that one."""
    presented = request.presented
    if presented is None or presented == stored.producer or stored.epoch == MAX_EPOCH:
        stored.last_epoch = -1 if presented is None else stored.epoch
        stored.epoch += 1
        if stored.epoch >= MAX_EPOCH:
            stored.previous_producer_id = -1 if presented is None else stored.producer_id
            stored.producer_id, stored.epoch, stored.last_epoch = request.spare_id, 0, -1
    stored.status, stored.timeout_ms, stored.started_ms = Status.EMPTY, request.timeout_ms, -1


def _judge_end(stored: Transaction, request: End) -> ProducerEpoch | Refusal | None:
    """Returns the answer to a request that is a repeat or is wrong, and None for one that ends a transaction."""
    producer, status = request.producer, stored.status
    is_current = producer == stored.producer and stored.epoch < MAX_EPOCH
    if request.bumps_epoch:
        is_repeat = producer == (stored.producer_id, stored.epoch - 1) or _missed_new_id(stored, producer)
    else:
        is_repeat = is_current
    if producer.id != stored.producer_id and not is_repeat:
        return Refusal.INVALID_PRODUCER_ID_MAPPING
    if status is Status.ONGOING:
        return None if is_current else Refusal.PRODUCER_FENCED
    if status is Status.EMPTY or not is_repeat:
        if not is_current or status.is_ending:
            return Refusal.PRODUCER_FENCED
        # In version 2 a producer may abort without knowing whether any of its writes began a transaction.
        return None if request.bumps_epoch and not request.commit else Refusal.INVALID_TXN_STATE
    if status.is_commit != request.commit:
        return Refusal.INVALID_TXN_STATE
    if status.is_ending:
        return Refusal.CONCURRENT_TRANSACTIONS
    # A timeout may have used up the last epoch, and only InitProducerId gets the producer out of that.
    return Refusal.PRODUCER_FENCED if stored.epoch == MAX_EPOCH else stored.producer
