"""Sends the markers of decided transactions to their partitions' owners, and keeps at it until each has one."""

import asyncio
import logging
from contextlib import suppress

from kop.broker.ownership.contract import BrokerInfo
from kop.broker.service import BrokerService
from kop.coordinator.addressing import by_owner, pack_partition, without_deleted
from kop.coordinator.groups.messages import TopicPartition
from kop.coordinator.runtime import Shard
from kop.coordinator.transactions.machine import TransactionMachine
from kop.coordinator.transactions.marker_desk import APPEND, GUARDS, MarkerDesk, Outcome
from kop.coordinator.transactions.state import ProducerEpoch
from kop.errors import StaleCoordinatorError, StorageError, UnreachableError
from kop.partition.partition import Partition
from kop.records.markers import Marker

log = logging.getLogger(__name__)

_RETRY_MS = 100
_TIMEOUT_MS = 3000
_PARTITIONS_PER_ROUND = 100_000


class MarkerWriter:
    """Serves one machine, and stops with it: its successor issues whatever is unfinished again."""

    def __init__(
        self, broker: BrokerService, desk: MarkerDesk, home: Partition, shard: Shard[TransactionMachine]
    ) -> None:
        self._broker = broker
        self._desk = desk
        self._home = home
        self._shard = shard
        self._tasks: set[asyncio.Task[None]] = set()
        self._unreachable: set[int] = set()

    def write(self, transactional_id: str, producer: ProducerEpoch, commit: bool, where: set[TopicPartition]) -> None:
        marker = Marker(producer.id, producer.epoch, commit, self._home.leader_epoch)
        task = asyncio.create_task(self._write_all(transactional_id, marker, set(where)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _write_all(self, transactional_id: str, marker: Marker, unmarked: set[TopicPartition]) -> None:
        while True:
            with suppress(StorageError):
                unmarked = await without_deleted(self._broker, unmarked)
            batches = by_owner(self._broker, sorted(unmarked)[:_PARTITIONS_PER_ROUND])
            try:
                if len(batches) == 1:  # The usual case, which needs no further task.
                    unmarked -= await self._send(marker, *batches[0])
                else:
                    unmarked.difference_update(*await asyncio.gather(*(self._send(marker, *each) for each in batches)))
            except StaleCoordinatorError:
                return  # The newer coordinator completes the transaction.
            if not unmarked:
                break
            await self._broker.clock.sleep(_RETRY_MS)
        self._shard.notify(TransactionMachine.complete, transactional_id)

    async def _send(self, marker: Marker, owner: BrokerInfo, partitions: list[TopicPartition]) -> set[TopicPartition]:
        """Returns those that need no further attempt."""
        peers = self._broker.peers
        try:
            if owner.id == peers.own_id:
                outcomes = await self._desk.mark(marker, partitions)
            else:
                packed = [pack_partition(where) for where in partitions]
                guards = await peers.call(owner, GUARDS, (marker.producer_id, packed), timeout_ms=_TIMEOUT_MS)
                outcomes = await peers.call(owner, APPEND, (marker, packed, guards), timeout_ms=_TIMEOUT_MS)
        except StorageError as error:
            if isinstance(error, UnreachableError) and owner.id not in self._unreachable:
                self._unreachable.add(owner.id)
                log.warning("Transaction markers are waiting, and will be sent again: %s", error)
            return set()
        self._unreachable.discard(owner.id)
        if Outcome.STALE_COORDINATOR in outcomes:
            raise StaleCoordinatorError("Another coordinator has taken the transaction over.")
        return {where for where, outcome in zip(partitions, outcomes, strict=True) if outcome == Outcome.DONE}
