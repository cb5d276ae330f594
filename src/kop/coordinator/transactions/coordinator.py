"""The transactional ids of one namespace: takes each request to the shard that holds its id."""

import asyncio
from collections.abc import Callable, Collection, Sequence

from kop.broker.service import BrokerService
from kop.coordinator.groups.messages import TopicPartition
from kop.coordinator.machine import Refusal, Reply, Step, Ticket
from kop.coordinator.names import Permit, split_stored_id, stored_id
from kop.coordinator.runtime import Arguments, Shard, refused, shard_of
from kop.coordinator.transactions.enrolling import Enrolled, Enrolling
from kop.coordinator.transactions.machine import End, Init, TransactionMachine
from kop.coordinator.transactions.state import MAX_EPOCH, ProducerEpoch, Status, Transaction
from kop.errors import StorageError
from kop.names import Namespace

Listing = tuple[str, int, Status, int]


class TransactionCoordinator:
    """A request takes its place in its id's order during the call. Only its reply has to be waited for."""

    def __init__(
        self,
        shards: Sequence[Shard[TransactionMachine]],
        namespace: Namespace,
        permit: Permit,
        broker: BrokerService,
        enrolling: Enrolling,
    ) -> None:
        self._enrolling = enrolling
        self._shards = shards
        self._namespace = namespace
        self._permit = permit
        self._broker = broker

    def check_permit(self, transactional_id: str) -> Refusal | None:
        """Every request is checked so. Ask only if this refusal has to come before another."""
        return None if self._permit(transactional_id) else Refusal.TRANSACTIONAL_ID_AUTHORIZATION_FAILED

    async def init(
        self, transactional_id: str, timeout_ms: int, presented: ProducerEpoch | None
    ) -> asyncio.Future[ProducerEpoch | Refusal]:
        if refusal := self.check_permit(transactional_id):  # Before it uses up a producer id.
            return refused(refusal)
        if (spare_id := await self._spare_id()) is None:
            return refused(Refusal.COORDINATOR_LOAD_IN_PROGRESS)
        request = Init(timeout_ms, presented, spare_id)
        return self._submit(transactional_id, TransactionMachine.init, request)

    async def end(
        self, transactional_id: str, producer: ProducerEpoch, *, commit: bool, bumps_epoch: bool
    ) -> asyncio.Future[ProducerEpoch | Refusal]:
        if (reply := self.end_at_once(transactional_id, producer, commit, bumps_epoch)) is not None:
            return reply
        if refusal := self.check_permit(transactional_id):
            return refused(refusal)
        if (spare_id := await self._spare_id()) is None:
            return refused(Refusal.COORDINATOR_LOAD_IN_PROGRESS)
        return self._submit(transactional_id, TransactionMachine.end, End(producer, commit, bumps_epoch, spare_id))

    def end_at_once(
        self, transactional_id: str, producer: ProducerEpoch, commit: bool, bumps_epoch: bool
    ) -> asyncio.Future[ProducerEpoch | Refusal] | None:
        """Does nothing if the producer is running out of epochs, since only `end` can wait for a new id."""
        if bumps_epoch and producer.epoch == MAX_EPOCH - 1:
            return None
        return self._submit(transactional_id, TransactionMachine.end, End(producer, commit, bumps_epoch, -1))

    def add(
        self, transactional_id: str, producer: ProducerEpoch, where: Collection[TopicPartition]
    ) -> asyncio.Future[Refusal | None]:
        return self._run(transactional_id, TransactionMachine.add, producer, where)

    def enrol(
        self, transactional_id: str, producer: ProducerEpoch, where: Collection[TopicPartition], *, v2: bool
    ) -> asyncio.Future[Enrolled]:
        """Gives the partitions that the producer may write to. Unlike the rest, it asks another broker if need be."""
        if refusal := self._check(transactional_id):
            return refused(refusal)
        return self._enrolling.ask(stored_id(self._namespace, transactional_id), producer, where, v2)

    def verify(self, transactional_id: str, producer: ProducerEpoch) -> asyncio.Future[Enrolled]:
        return self._run(transactional_id, lambda machine, _, id: machine.enrolled(id, producer))

    def describe(self, transactional_id: str) -> asyncio.Future[Transaction | Refusal]:
        return self._run(transactional_id, lambda machine, _, id: machine.describe(id))

    def list_all(self) -> list[asyncio.Future[list[Listing] | Refusal]]:
        """One answer from each shard that this broker owns."""
        return [shard.run(self._list_own) for shard in self._shards if shard.is_owned]

    def _list_own(self, machine: TransactionMachine, _: Step) -> list[Listing] | Refusal:
        own = []
        for stored, producer_id, status, started_ms in machine.list_all():
            namespace, given_id = split_stored_id(stored)
            if namespace == self._namespace and self._permit(given_id):
                own.append((given_id, producer_id, status, started_ms))
        return own

    async def _spare_id(self) -> int | None:
        try:
            return await self._broker.producer_ids.next_id()
        except StorageError:
            return None

    def _check(self, transactional_id: str) -> Refusal | None:
        if not (self._broker.settings.enable_transaction_coordinator and self._permit(transactional_id)):
            return Refusal.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
        return None if transactional_id else Refusal.INVALID_REQUEST

    def _run(
        self,
        transactional_id: str,
        operation: Callable[[TransactionMachine, Step, str, *Arguments], Reply | Refusal],
        *arguments: *Arguments,
    ) -> asyncio.Future[Reply | Refusal]:
        if refusal := self._check(transactional_id):
            return refused(refusal)
        stored = stored_id(self._namespace, transactional_id)
        return shard_of(self._shards, stored).run(operation, stored, *arguments)

    def _submit(
        self,
        transactional_id: str,
        operation: Callable[[TransactionMachine, Step, Ticket[Reply], str, *Arguments], None],
        *arguments: *Arguments,
    ) -> asyncio.Future[Reply | Refusal]:
        if refusal := self._check(transactional_id):
            return refused(refusal)
        stored = stored_id(self._namespace, transactional_id)
        return shard_of(self._shards, stored).submit(operation, stored, *arguments)
