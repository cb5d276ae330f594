"""Appends the markers that coordinators send for this broker's partitions.

A coordinator that hears nothing sends a marker again, so the first copy may still arrive once the producer is in its
next transaction, and would end that. So the coordinator first asks for each partition's guard, which changes with every
marker of the producer and with every new owner, and a marker is appended only under the guard that it was sent with.
"""

import asyncio
import logging
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from kop.broker.service import BrokerService
from kop.coordinator.addressing import unpack_partition
from kop.coordinator.groups.machine import GroupMachine
from kop.coordinator.groups.messages import TopicPartition
from kop.coordinator.machine import Refusal, Step
from kop.coordinator.runtime import Shard
from kop.errors import StaleCoordinatorError, StaleProducerEpochError, StorageError, UnknownTopicError
from kop.partition.partition import Partition
from kop.records.markers import Marker
from kop.system.worker import settle

log = logging.getLogger(__name__)

GUARDS, APPEND = "markers.guards", "markers.append"

_Guard = Sequence[int] | None


class Outcome(IntEnum):
    DONE = 0
    TRY_AGAIN = 1
    STALE_COORDINATOR = 2


class MarkerDesk:
    def __init__(self, broker: BrokerService, group_shards: Sequence[Shard[GroupMachine]]) -> None:
        self._broker = broker
        self._group_shards = group_shards

    def open(self) -> None:
        self._broker.peers.serve(GUARDS, self._answer_guards)
        self._broker.peers.serve(APPEND, self._answer_append)

    async def mark(self, marker: Marker, partitions: Sequence[TopicPartition]) -> list[Outcome]:
        """For this broker's own coordinators."""
        return await self._append_all(marker, partitions, await self._guards(marker.producer_id, partitions))

    async def _answer_guards(self, request: Any) -> list[_Guard]:
        producer_id, packed = request
        return await self._guards(producer_id, [unpack_partition(each) for each in packed])

    async def _answer_append(self, request: Any) -> list[Outcome]:
        fields, packed, guards = request
        return await self._append_all(Marker(*fields), [unpack_partition(each) for each in packed], guards)

    async def _guards(self, producer_id: int, partitions: Sequence[TopicPartition]) -> list[_Guard]:
        guards: list[_Guard] = []
        for topic_id, index in partitions:
            try:
                partition = self._broker.owned_partition(self._broker.topics.by_id(topic_id), index)
                await partition.ready()
                guards.append(partition.marker_guard(producer_id))
            except (StorageError, UnknownTopicError):
                guards.append(None)
        return guards

    async def _append_all(
        self, marker: Marker, partitions: Sequence[TopicPartition], guards: Sequence[_Guard]
    ) -> list[Outcome]:
        outcomes = []
        for begun in [self._append(marker, where, guard) for where, guard in zip(partitions, guards, strict=True)]:
            outcome = await begun if isinstance(begun, asyncio.Future) else begun
            outcomes.append(Outcome.TRY_AGAIN if isinstance(outcome, Refusal) else outcome)
        return outcomes

    def _append(
        self, marker: Marker, where: TopicPartition, guard: _Guard
    ) -> Outcome | asyncio.Future[Outcome | Refusal]:
        topic_id, index = where
        topic = self._broker.topics.by_id(topic_id)
        if topic is None or guard is None:
            return Outcome.TRY_AGAIN
        partition = topic.partitions[index]
        if topic.is_internal:
            # The group coordinator has to learn the outcome at the same place in the log as a replay would.
            return self._group_shards[index].run(_end_in_groups, partition, marker, guard)
        if (objection := _objection(partition, marker, guard)) is not None:
            return objection
        try:
            partition.append_marker(marker)
        except StorageError:
            return Outcome.TRY_AGAIN  # The partition has logged it.
        stored: asyncio.Future[Outcome | Refusal] = asyncio.get_running_loop().create_future()
        partition.when_durable(lambda error: settle(stored, Outcome.TRY_AGAIN if error else Outcome.DONE, None))
        return stored


def _end_in_groups(
    machine: GroupMachine, step: Step, partition: Partition, marker: Marker, guard: Sequence[int]
) -> Outcome:
    if (objection := _objection(partition, marker, guard)) is not None:
        return objection
    machine.end_transaction(step, marker)
    return Outcome.DONE


def _objection(partition: Partition, marker: Marker, guard: Sequence[int]) -> Outcome | None:
    try:
        if partition.marker_guard(marker.producer_id) != tuple(guard):
            return Outcome.TRY_AGAIN
        partition.check_marker(marker)
    except StaleCoordinatorError:
        return Outcome.STALE_COORDINATOR
    except StaleProducerEpochError as error:
        log.error("A transaction marker was refused: %s", error)
        return Outcome.DONE
    except (StorageError, UnknownTopicError):
        return Outcome.TRY_AGAIN
    return None
