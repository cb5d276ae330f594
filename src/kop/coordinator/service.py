"""Starts and stops the coordinators of one broker."""

import asyncio
from uuid import UUID

from kop.broker.service import BrokerInfo, BrokerService
from kop.broker.topics import Topic
from kop.coordinator.groups.coordinator import GroupCoordinator
from kop.coordinator.groups.limits import GroupQuotas
from kop.coordinator.groups.machine import GroupMachine
from kop.coordinator.names import Namespace, stored_topic_name
from kop.coordinator.runtime import Shard


class Coordinators:
    def __init__(self, broker: BrokerService) -> None:
        self._broker = broker
        self._quotas = GroupQuotas(broker.settings)
        self._shards: list[Shard[GroupMachine]] = []
        self.groups = self.groups_of(Namespace(broker.settings.kafka_tenant, broker.settings.kafka_namespace))
        """The groups of the namespace that short names refer to."""

    async def start(self) -> None:
        """Opens `__consumer_offsets`, whose stored partition count wins over the setting. Loading goes on after."""
        broker = self._broker
        topic = await broker.ensure_topic(broker.names.offsets_topic, broker.settings.offsets_topic_num_partitions)
        for index in range(len(topic.partitions)):
            self._shards.append(Shard(broker.owned_partition(topic, index), broker.clock, self._new_machine))
        broker.topics.deletion_listeners.append(self._topic_deleted)

    async def close(self) -> None:
        """Answers every request that still waits."""
        await asyncio.gather(*(shard.close() for shard in self._shards))

    def groups_of(self, namespace: Namespace) -> GroupCoordinator:
        return GroupCoordinator(self._shards, namespace)

    def owner_of(self, partition: int) -> BrokerInfo:
        """The broker that coordinates the ids of this partition of `__consumer_offsets`."""
        topic = self._broker.topics.get(self._broker.names.offsets_topic)
        assert topic is not None, "internal topics cannot be deleted"
        return self._broker.owner_of(topic, partition)

    def _new_machine(self) -> GroupMachine:
        return GroupMachine(self._broker.settings, self._quotas, self._topic_name)

    def _topic_name(self, topic_id: UUID) -> str | None:
        topic = self._broker.topics.by_id(topic_id)
        return None if topic is None else stored_topic_name(topic.name)

    def _topic_deleted(self, _: Topic) -> None:
        for shard in self._shards:
            shard.notify(GroupMachine.topic_deleted)
