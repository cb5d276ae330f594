"""Writes the markers of decided transactions, and keeps at it until every partition has one."""

import asyncio
import logging
from collections.abc import Sequence

from kop.broker.service import BrokerService
from kop.coordinator.groups.machine import GroupMachine
from kop.coordinator.groups.messages import TopicPartition
from kop.coordinator.runtime import Shard
from kop.coordinator.transactions.machine import TransactionMachine
from kop.coordinator.transactions.state import ProducerEpoch
from kop.errors import StaleCoordinatorError, StaleProducerEpochError, StorageError, UnknownTopicError
from kop.partition.partition import Partition
from kop.records.markers import Marker

log = logging.getLogger(__name__)

_RETRY_MS = 100


class MarkerWriter:
    """Serves one machine, and stops with it: its successor issues whatever is unfinished again."""

    def __init__(
        self,
        broker: BrokerService,
        group_shards: Sequence[Shard[GroupMachine]],
        home: Partition,
        shard: Shard[TransactionMachine],
    ) -> None:
        self._broker = broker
        self._group_shards = group_shards
        self._home = home
        self._shard = shard
        self._tasks: set[asyncio.Task[None]] = set()

    def write(self, transactional_id: str, producer: ProducerEpoch, commit: bool, where: set[TopicPartition]) -> None:
        marker = Marker(producer.id, producer.epoch, commit, self._home.leader_epoch)
        task = asyncio.create_task(self._write_all(transactional_id, marker, where))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _write_all(self, transactional_id: str, marker: Marker, where: set[TopicPartition]) -> None:
        try:
            await asyncio.gather(*(self._write_one(marker, each) for each in sorted(where)))
        except StaleCoordinatorError:
            return  # The newer coordinator completes the transaction.
        self._shard.notify(lambda machine, step: machine.complete(step, transactional_id))

    async def _write_one(self, marker: Marker, where: TopicPartition) -> None:
        while (topic := self._broker.topics.by_id(where.topic_id)) is not None:
            try:
                partition = self._broker.owned_partition(topic, where.partition)
                await partition.ready()
                partition.check_marker(marker)
                if not topic.is_internal:
                    partition.append_marker(marker)
                    await partition.durable()
                    return
                # The group coordinator has to learn the outcome at the same place in the log as a replay would.
                shard = self._group_shards[where.partition]
                if await shard.run(lambda machine, step: machine.end_transaction(step, marker)) is None:
                    return
            except StaleProducerEpochError as error:
                log.error("A transaction marker was refused: %s", error)
                return
            except (StorageError, UnknownTopicError):
                pass  # The partition has logged it.
            await self._broker.clock.sleep(_RETRY_MS)
