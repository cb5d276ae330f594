"""Runs a state machine on one partition: loads it, stores its records, keeps its timers and holds back its replies."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar, TypeVarTuple

from kop.coordinator.machine import Machine, Refusal, Reply, Step, Ticket
from kop.coordinator.names import partition_for
from kop.errors import DamageError, KopError, MalformedError, NewerFormatError, StorageError
from kop.partition.partition import Partition
from kop.partition.reading import read_batches
from kop.records import BatchHeader, Record, build_batch, iter_records, read_header
from kop.records.batch import TRANSACTIONAL
from kop.system.clock import Clock, Timer
from kop.system.worker import settle

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Machine)
Arguments = TypeVarTuple("Arguments")

LOAD_PATIENCE_MS = 2000
"""How long a request waits for a load, before the client is told to try again."""
MAX_WAITING_FOR_LOAD = 1000
RELOAD_PAUSE_MS = 50
_RECORDS_PER_TURN = 256


@dataclass(slots=True)
class _Alarm:
    """Nearly every request postpones a timer. That only moves `due_ms`, and the clock is set again when it rings."""

    timer: Timer
    rings_ms: int
    due_ms: int


@dataclass(slots=True)
class _Tenure(Generic[M]):
    """All that lasts from a load to the next failure."""

    machine: M
    leader_epoch: int
    alarms: dict[Hashable, _Alarm] = field(default_factory=dict)
    unanswered: dict[Ticket[Any], asyncio.Future[Any]] = field(default_factory=dict)


Replay = Callable[[M, BatchHeader, Record], None]
"""Gives a machine a stored record, if it is one of its own. Several machines can share a partition."""


def replay_plainly(machine: Machine, _header: BatchHeader, record: Record) -> None:
    machine.replay(record)


class _Waiting(NamedTuple):
    operation: Callable[..., None]
    arguments: tuple[object, ...]
    patience: Timer


class Shard(Generic[M]):
    """Operations take effect in the order of the calls. Their futures never raise: a failure is a Refusal.

    It serves while this broker owns the partition. `catch_up` runs between a replay and the machine's first step.
    """

    def __init__(
        self,
        partition: Partition,
        clock: Clock,
        new_machine: Callable[[], M],
        replay: Replay[M] = replay_plainly,
        catch_up: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        self._catch_up = catch_up
        self._replay_record = replay
        self._partition = partition
        self._clock = clock
        self._new_future = asyncio.get_running_loop().create_future
        self._new_machine = new_machine
        self._tenure: _Tenure[M] | None = None
        self._waiting: dict[asyncio.Future[Any], _Waiting] = {}
        self._out_of_service: Refusal | None = Refusal.NOT_COORDINATOR
        self._is_closed = False
        self._loader: asyncio.Task[None] | None = None
        self.follow_ownership()

    @property
    def is_owned(self) -> bool:
        return self._partition.is_owned

    def follow_ownership(self) -> None:
        """The partition has been gained or lost. Nothing is kept, since another broker may have written to it."""
        self._step_down()
        self._unload()
        if self._partition.is_owned and not self._is_closed:
            self._out_of_service = None
            self._loader = asyncio.create_task(self._load(pause_first=False))

    def run(
        self, operation: Callable[[M, Step, *Arguments], Reply | Refusal], *arguments: *Arguments
    ) -> asyncio.Future[Reply | Refusal]:
        """Runs an operation that returns its reply."""
        reply: asyncio.Future[Reply | Refusal] = self._new_future()
        self._admit(reply, _answer_at_once, (operation, arguments))
        return reply

    def submit(
        self, operation: Callable[[M, Step, Ticket[Reply], *Arguments], None], *arguments: *Arguments
    ) -> asyncio.Future[Reply | Refusal]:
        """Runs an operation that answers its ticket, or leaves that to a later step."""
        reply: asyncio.Future[Reply | Refusal] = self._new_future()
        self._admit(reply, operation, arguments)
        return reply

    def notify(self, operation: Callable[[M, Step, *Arguments], None], *arguments: *Arguments) -> None:
        """Runs an operation only if the machine is loaded. One that loads finds the news out in `resume`."""
        if (tenure := self._current()) is not None:
            self._step(tenure, operation, arguments)

    async def resign(self) -> None:
        """Lets writes under way be answered, and sends every other request to look for its coordinator again."""
        tenure = self._tenure
        self._step_down()
        if self._loader is not None:
            await asyncio.wait([self._loader])
        if tenure is not None:
            with suppress(KopError):
                await self._partition.durable()
        if tenure is self._tenure:
            self._unload()

    async def close(self) -> None:
        self._is_closed = True
        await self.resign()

    def _admit(self, reply: asyncio.Future[Any], operation: Callable[..., None], arguments: tuple[object, ...]) -> None:
        if (tenure := self._current()) is not None:
            ticket: Ticket[Any] = Ticket()
            tenure.unanswered[ticket] = reply
            self._step(tenure, operation, (ticket, *arguments))
        elif self._out_of_service is not None:
            settle(reply, self._out_of_service, None)
        elif not self._has_lease():
            settle(reply, Refusal.NOT_COORDINATOR, None)
        elif len(self._waiting) >= MAX_WAITING_FOR_LOAD:
            settle(reply, Refusal.COORDINATOR_LOAD_IN_PROGRESS, None)
        else:
            patience = self._clock.call_later(LOAD_PATIENCE_MS, partial(self._give_up, reply))
            self._waiting[reply] = _Waiting(operation, arguments, patience)

    def _give_up(self, reply: asyncio.Future[Any]) -> None:
        del self._waiting[reply]
        settle(reply, Refusal.COORDINATOR_LOAD_IN_PROGRESS, None)

    def _current(self) -> _Tenure[M] | None:
        if self._out_of_service is not None:
            return None
        tenure, partition = self._tenure, self._partition
        # A partition that has been opened again may hold records that the machine has not seen.
        if tenure is not None and (partition.error is not None or partition.leader_epoch != tenure.leader_epoch):
            self._reload()
        return self._tenure

    def _has_lease(self) -> bool:
        """While a machine is loaded, the partition checks this before it lets any reply go."""
        try:
            self._partition.check_owned()
        except KopError:
            return False
        return True

    def _step(self, tenure: _Tenure[M], operation: Callable[..., None], arguments: tuple[object, ...]) -> None:
        step = Step(self._clock.now_ms())
        try:
            operation(tenure.machine, step, *arguments)
            if step.marker is not None:
                self._partition.append_marker(step.marker)
            if step.records and step.producer is not None:
                self._partition.append(build_batch(step.records, TRANSACTIONAL, step.producer), step.now_ms)
            elif step.records:
                self._partition.append(build_batch(step.records), step.now_ms)
        except Exception as error:
            unexpected = not isinstance(error, StorageError)
            log.error("The coordinator of %r reloads: %s", self._partition.label, error, exc_info=unexpected)
            self._reload()
            return
        for key, delay_ms in step.timers.items():
            self._set_timer(tenure, key, delay_ms)
        if step.records or step.replies or step.effects:
            self._partition.when_durable(partial(self._release, tenure, step))

    def _set_timer(self, tenure: _Tenure[M], key: Hashable, delay_ms: int | None) -> None:
        alarm, due_ms = tenure.alarms.get(key), self._clock.monotonic_ms() + (delay_ms or 0)
        if alarm is not None:
            if delay_ms is not None and due_ms >= alarm.rings_ms:
                alarm.due_ms = due_ms
                return
            tenure.alarms.pop(key).timer.cancel()
        if delay_ms is not None:
            timer = self._clock.call_later(delay_ms, partial(self._ring, tenure, key))
            tenure.alarms[key] = _Alarm(timer, due_ms, due_ms)

    def _ring(self, tenure: _Tenure[M], key: Hashable) -> None:
        alarm = tenure.alarms.pop(key)
        if alarm.due_ms > alarm.rings_ms:
            self._set_timer(tenure, key, max(alarm.due_ms - self._clock.monotonic_ms(), 0))
        else:
            self.notify(lambda machine, step: machine.expire(step, key))

    def _release(self, tenure: _Tenure[M], step: Step, error: StorageError | None) -> None:
        if tenure is not self._tenure:
            return
        if error is not None:
            self._reload()
            return
        for ticket, reply in step.replies:
            settle(tenure.unanswered.pop(ticket), reply, None)
        for effect in step.effects:
            effect()

    def _reload(self) -> None:
        self._unload()
        if self._out_of_service is None:
            self._loader = asyncio.create_task(self._load(pause_first=True))

    def _unload(self) -> None:
        tenure, self._tenure = self._tenure, None
        if tenure is not None:
            tenure.machine.discard()
            for alarm in tenure.alarms.values():
                alarm.timer.cancel()
            for reply in tenure.unanswered.values():
                settle(reply, Refusal.NOT_COORDINATOR, None)

    def _step_down(self) -> None:
        self._stop_serving(Refusal.NOT_COORDINATOR)
        if self._loader is not None:
            self._loader.cancel()

    def _stop_serving(self, refusal: Refusal) -> None:
        self._out_of_service = refusal
        self._readmit()

    def _readmit(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for reply, (operation, arguments, patience) in waiting.items():
            patience.cancel()
            self._admit(reply, operation, arguments)

    async def _load(self, *, pause_first: bool) -> None:
        if pause_first:
            await self._clock.sleep(RELOAD_PAUSE_MS)
        try:
            while (tenure := await self._try_to_load()) is None:
                await self._clock.sleep(RELOAD_PAUSE_MS)
        except Exception as error:
            unexpected = not isinstance(error, DamageError)
            log.error("The coordinator of %r is out of service: %s", self._partition.label, error, exc_info=unexpected)
            self._stop_serving(Refusal.COORDINATOR_NOT_AVAILABLE)
            return
        self._tenure = tenure
        self.notify(lambda machine, step: machine.resume(step))
        self._readmit()

    async def _try_to_load(self) -> _Tenure[M] | None:
        """Returns None if trying again may help."""
        machine = self._new_machine()
        tenure = None
        try:
            await self._partition.ready()
            await self._partition.durable()
            leader_epoch = self._partition.leader_epoch
            await self._replay(machine)
            if self._catch_up is not None:
                await self._catch_up()
            tenure = _Tenure(machine, leader_epoch)
        except DamageError:
            raise
        except StorageError as error:
            log.debug("The coordinator of %r cannot load yet: %s", self._partition.label, error)
        finally:
            if tenure is None:
                machine.discard()
        return tenure

    async def _replay(self, machine: M) -> None:
        replayed = 0
        async for batch in read_batches(self._partition, self._partition.start_offset):
            header = read_header(batch)
            for record in iter_records(batch):
                try:
                    self._replay_record(machine, header, record)
                except (MalformedError, NewerFormatError) as error:
                    raise DamageError(f"The record at offset {record.offset} cannot be read: {error}") from error
                replayed += 1
                if replayed % _RECORDS_PER_TURN == 0:
                    await asyncio.sleep(0)


def _answer_at_once(
    machine: Machine, step: Step, ticket: Ticket[Any], operation: Callable[..., object], arguments: tuple[object, ...]
) -> None:
    step.answer(ticket, operation(machine, step, *arguments))


def shard_of(shards: Sequence[Shard[M]], stored_id: str) -> Shard[M]:
    return shards[partition_for(stored_id, len(shards))]


def refused(refusal: Refusal) -> asyncio.Future[Reply | Refusal]:
    """The reply to a request that no shard needs to see."""
    reply: asyncio.Future[Reply | Refusal] = asyncio.get_running_loop().create_future()
    reply.set_result(refusal)
    return reply
