"""Starts and stops the coordinators of one broker."""

import asyncio
from functools import partial

from kop.broker.service import BrokerInfo, BrokerService
from kop.broker.shares import Quota
from kop.broker.topics import Topic
from kop.coordinator.bridge.bridge import Bridge
from kop.coordinator.bridge.coordinator import BridgedGroups
from kop.coordinator.copied import COPY_OFFSETS, CopiedOffsets
from kop.coordinator.eviction import Eviction
from kop.coordinator.groups.coordinator import GroupCoordinator
from kop.coordinator.groups.directory import BrokerTopics
from kop.coordinator.groups.limits import GroupQuotas
from kop.coordinator.groups.machine import GroupMachine
from kop.coordinator.names import Permit, partition_for, permit_all
from kop.coordinator.progress import GroupProgress
from kop.coordinator.quota import Share
from kop.coordinator.runtime import Shard
from kop.coordinator.transactions.coordinator import TransactionCoordinator
from kop.coordinator.transactions.enrolling import Enrolling
from kop.coordinator.transactions.machine import MAX_TRANSACTIONAL_IDS, TransactionMachine
from kop.coordinator.transactions.marker_desk import MarkerDesk
from kop.coordinator.transactions.markers import MarkerWriter
from kop.coordinator.transactions.state import is_transaction_key
from kop.names import Namespace
from kop.partition.partition import Partition
from kop.records import BatchHeader, Record
from kop.records.batch import CONTROL, TRANSACTIONAL
from kop.records.markers import is_commit


class Coordinators:
    def __init__(self, broker: BrokerService) -> None:
        self._broker = broker
        self._quotas = GroupQuotas(broker.settings)
        self._topics = BrokerTopics(broker)
        self._shards: list[Shard[GroupMachine]] = []
        self._transaction_shards: list[Shard[TransactionMachine]] = []
        self._transactional_ids = Quota(
            MAX_TRANSACTIONAL_IDS, f"the limit of {MAX_TRANSACTIONAL_IDS} transactional ids", broker.settings
        )
        self._enrolling = Enrolling(broker.peers, self._transaction_shards, self._coordinator_of)
        self._marker_desk = MarkerDesk(broker, self._shards)
        self.bridge: Bridge | None = None
        """Only where Pulsar is served too."""
        if broker.settings.pulsar_listeners:
            self.bridge = Bridge(broker, self._shards, self._coordinator_of)
        home = broker.names.home
        self.groups = self.groups_of(home)
        """Those of the default namespace, with no check of permissions. So is `transactions`."""
        self.transactions = self.transactions_of(home)

    async def start(self) -> None:
        """Opens `__consumer_offsets`, whose stored partition count wins over the setting. Loading goes on after."""
        broker = self._broker
        topic = await broker.ensure_topic(broker.names.offsets_topic, broker.settings.offsets_topic_num_partitions)
        for partition in topic.partitions:
            new_machine = partial(self._new_machine, partition)
            # A machine drops the offsets of topics that it does not know, so it must know the newest.
            self._shards.append(Shard(partition, broker.clock, new_machine, _replay_for_groups, broker.catch_up))
            self._transaction_shards.append(self._transaction_shard(partition))
        broker.ownership.listeners.append(self._changed_hands)
        broker.ownership.before_release.append(self._resign)
        broker.topics.deletion_listeners.append(self._topic_deleted)
        broker.group_sources.append(GroupProgress(self._shards, self._transaction_shards))
        eviction = Eviction(broker.peers, self.owner_of, self._shards, self._transaction_shards)
        broker.tenants.evictors.append(eviction.evict)
        occupancy = None if self.bridge is None else self.bridge.occupancy
        broker.peers.serve(COPY_OFFSETS, CopiedOffsets(broker, self._shards, occupancy).copy)
        self._marker_desk.open()
        self._enrolling.open()
        if self.bridge is not None:
            self.bridge.start()

    async def close(self) -> None:
        """Answers every request that still waits."""
        if self.bridge is not None:
            await self.bridge.close()
        await asyncio.gather(*(shard.close() for shard in self._transaction_shards))
        await asyncio.gather(*(shard.close() for shard in self._shards))

    def groups_of(self, namespace: Namespace, permit: Permit = permit_all) -> GroupCoordinator:
        """Ids that `permit` turns down are refused, and left out of listings."""
        if self.bridge is not None:
            return BridgedGroups(self._shards, namespace, permit, self.bridge)
        return GroupCoordinator(self._shards, namespace, permit)

    def transactions_of(self, namespace: Namespace, permit: Permit = permit_all) -> TransactionCoordinator:
        return TransactionCoordinator(self._transaction_shards, namespace, permit, self._broker, self._enrolling)

    def owner_of(self, partition: int) -> BrokerInfo:
        """The broker that coordinates the ids of this partition of `__consumer_offsets`. Raises NoOwnerError."""
        return self._broker.owner_of(self.offsets_topic, partition)

    @property
    def offsets_topic(self) -> Topic:
        topic = self._broker.topics.get(self._broker.names.offsets_topic)
        assert topic is not None, "internal topics cannot be deleted"
        return topic

    def _coordinator_of(self, stored_id: str) -> BrokerInfo:
        return self.owner_of(partition_for(stored_id, len(self._shards)))

    def _transaction_shard(self, partition: Partition) -> Shard[TransactionMachine]:
        def new_machine() -> TransactionMachine:
            markers = MarkerWriter(self._broker, self._marker_desk, partition, shard)
            return TransactionMachine(self._broker.settings, Share(self._transactional_ids), markers)

        shard: Shard[TransactionMachine] = Shard(partition, self._broker.clock, new_machine, _replay_for_transactions)
        return shard

    def _new_machine(self, partition: Partition) -> GroupMachine:
        watcher = None if self.bridge is None else self.bridge.offset_changed
        machine = GroupMachine(self._broker.settings, self._quotas, self._topics, watcher=watcher)
        machine.is_in_transaction = lambda producer_id: producer_id in partition.state.transactions.open
        return machine

    def _changed_hands(self, topic: Topic, index: int, _partition: Partition) -> None:
        if topic is self.offsets_topic:
            self._transaction_shards[index].follow_ownership()
            self._shards[index].follow_ownership()

    async def _resign(self, topic: Topic, index: int, _partition: Partition) -> None:
        if topic is self.offsets_topic:
            await asyncio.gather(self._transaction_shards[index].resign(), self._shards[index].resign())

    def _topic_deleted(self, _: Topic) -> None:
        for shard in self._shards:
            shard.notify(GroupMachine.topic_deleted)


def _replay_for_groups(machine: GroupMachine, header: BatchHeader, record: Record) -> None:
    if header.attributes & CONTROL:
        machine.replay_marker(header.producer_id, is_commit(record))
    elif header.attributes & TRANSACTIONAL:
        machine.replay_pending(record, header.producer_id)
    elif not is_transaction_key(record.key):
        machine.replay(record)


def _replay_for_transactions(machine: TransactionMachine, header: BatchHeader, record: Record) -> None:
    if header.producer_id < 0 and is_transaction_key(record.key):
        machine.replay(record)
