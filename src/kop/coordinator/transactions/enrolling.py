"""Asks a transaction's coordinator, on whichever broker it is, where its producer may write (KIP-890)."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import Any

from kop.broker.ownership.contract import BrokerInfo
from kop.broker.peers.calls import Peers
from kop.coordinator.addressing import pack_partition, unpack_partition
from kop.coordinator.groups.messages import TopicPartition
from kop.coordinator.machine import Refusal, Step
from kop.coordinator.runtime import Shard, shard_of
from kop.coordinator.transactions.machine import TransactionMachine
from kop.coordinator.transactions.state import ProducerEpoch
from kop.errors import KopError

Enrolled = Collection[TopicPartition] | Refusal

_ENROL = "transactions.enrol"
_TIMEOUT_MS = 3000


class Enrolling:
    def __init__(
        self, peers: Peers, shards: Sequence[Shard[TransactionMachine]], coordinator_of: Callable[[str], BrokerInfo]
    ) -> None:
        self._peers = peers
        self._shards = shards
        self._coordinator_of = coordinator_of

    def open(self) -> None:
        self._peers.serve(_ENROL, self._answer)

    def ask(
        self, stored_id: str, producer: ProducerEpoch, where: Collection[TopicPartition], v2: bool
    ) -> asyncio.Future[Enrolled]:
        """In version 2, wanting to write adds the partitions."""
        shard = shard_of(self._shards, stored_id)
        if shard.is_owned:
            return shard.run(_enrol, stored_id, producer, where, v2)
        return asyncio.ensure_future(self._ask_elsewhere(stored_id, producer, where, v2))

    async def _ask_elsewhere(
        self, stored_id: str, producer: ProducerEpoch, where: Collection[TopicPartition], v2: bool
    ) -> Enrolled:
        request = stored_id, producer, [pack_partition(each) for each in where], v2
        try:
            reply = await self._peers.call(self._coordinator_of(stored_id), _ENROL, request, timeout_ms=_TIMEOUT_MS)
        except KopError:
            return Refusal.COORDINATOR_NOT_AVAILABLE
        return Refusal[reply] if isinstance(reply, str) else {unpack_partition(each) for each in reply}

    async def _answer(self, request: Any) -> object:
        stored_id, producer, packed, v2 = request
        where = {unpack_partition(each) for each in packed}
        enrolled = await shard_of(self._shards, stored_id).run(_enrol, stored_id, ProducerEpoch(*producer), where, v2)
        if isinstance(enrolled, Refusal):
            return enrolled.name
        return [pack_partition(each) for each in where if each in enrolled]


def _enrol(
    machine: TransactionMachine,
    step: Step,
    stored_id: str,
    producer: ProducerEpoch,
    where: Collection[TopicPartition],
    v2: bool,
) -> Enrolled:
    if v2:
        return machine.add(step, stored_id, producer, where) or where
    return machine.enrolled(stored_id, producer)
