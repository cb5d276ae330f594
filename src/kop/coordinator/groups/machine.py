"""All the groups of one partition of `__consumer_offsets`. Group ids here are the stored ones."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from uuid import UUID, uuid4

from kop.config.settings import Settings
from kop.coordinator.groups import classic_requests as classic
from kop.coordinator.groups.classic_group import ClassicGroup
from kop.coordinator.groups.classic_payloads import CONSUMER
from kop.coordinator.groups.consumer import requests as consumer
from kop.coordinator.groups.consumer.group import ConsumerGroup
from kop.coordinator.groups.consumer.messages import ConsumerGroupDescription
from kop.coordinator.groups.directory import TopicCatalog
from kop.coordinator.groups.limits import GroupQuotas
from kop.coordinator.groups.membership import Membership
from kop.coordinator.groups.messages import (
    Caller,
    Commit,
    GroupDescription,
    GroupListing,
    GroupState,
    PartitionOffset,
    TopicPartition,
)
from kop.coordinator.groups.offsets import Offsets, OffsetWatcher, SweepTimer
from kop.coordinator.groups.registry import Registry
from kop.coordinator.groups.retention import Retention, RetentionTimer, topics_in_use
from kop.coordinator.machine import Refusal, Step
from kop.coordinator.quota import Share
from kop.coordinator.schemas import OffsetKey, OffsetValue, unpack_key, unpack_offset_value
from kop.errors import MalformedError
from kop.records import Record
from kop.records.markers import Marker


class GroupMachine:
    def __init__(
        self,
        settings: Settings,
        quotas: GroupQuotas,
        topics: TopicCatalog,
        new_uuid: Callable[[], UUID] = uuid4,
        watcher: OffsetWatcher | None = None,
    ) -> None:
        self.is_in_transaction: Callable[[int], bool] = lambda _producer_id: True
        """The partition's word on a producer. It differs from a replay's only if a repair has lost a marker."""
        self._offset_memory = Share(quotas.offsets)
        self._groups = Registry(settings, quotas, topics)
        self._offsets = Offsets(settings, self._offset_memory, topics.stored_name, watcher)
        self._retention = Retention(self._groups, self._offsets)
        self.membership = Membership(self._groups, new_uuid)

    def commit(self, step: Step, group_id: str, request: Commit) -> list[Refusal | None] | Refusal:
        group = self._groups.get(group_id)
        if group is None:
            return self._commit_first(step, group_id, request)
        if isinstance(group, ConsumerGroup):
            refusal = consumer.authorize_commit(group, request)
        else:
            refusal = classic.authorize_commit(group, step, request.caller)
        return refusal or self._offsets.commit(step, group_id, request)

    def copy_offsets(self, step: Step, group_id: str, offsets: Sequence[PartitionOffset]) -> Refusal | None:
        """Takes a link's offsets for a group with no members here. They never undo progress that was made here."""
        group = self._groups.find_or_draft(group_id)
        if group.state is not GroupState.EMPTY or self._offsets.pending(group_id):
            return Refusal.NON_EMPTY_GROUP
        held = self.fetch(group_id, [each.where for each in offsets])
        changed = [each for each in offsets if _is_outdated_by(held.get(each.where), each)]
        if not changed:
            return None
        outcomes = self._groups.check_room(group_id) or self._offsets.commit(
            step, group_id, Commit(Caller(), changed), is_copied=True
        )
        if step.records:
            self._groups.keep(group)
        return outcomes if isinstance(outcomes, Refusal) else next(filter(None, outcomes), None)

    def authorize_fetch(self, group_id: str, caller: Caller | None) -> Refusal | None:
        """Only a consumer group checks who asks, and only if the request says."""
        group = self._groups.get(group_id)
        if caller is None or not isinstance(group, ConsumerGroup):
            return None
        return consumer.authorize_fetch(group, caller)

    def fetch(self, group_id: str, wanted: Iterable[TopicPartition] | None) -> dict[TopicPartition, OffsetValue]:
        return self._offsets.fetch(group_id, wanted)

    def commit_in_transaction(
        self, step: Step, group_id: str, request: Commit, producer: tuple[int, int]
    ) -> list[Refusal | None] | Refusal:
        """The offsets count once the transaction commits. Clients before KIP-447 do not say which member they are."""
        group, caller = self._groups.get(group_id), request.caller
        step.producer = producer
        if group is None:
            return self._commit_first(step, group_id, request)
        if caller == Caller():
            refusal = None
        elif isinstance(group, ConsumerGroup):
            refusal = consumer.authorize_commit(group, request)
        else:
            refusal = classic.authorize_transactional_commit(group, caller)
        return refusal or self._offsets.commit(step, group_id, request)

    def end_transaction(self, step: Step, marker: Marker) -> None:
        step.marker = marker
        self.replay_marker(marker.producer_id, marker.commit)

    def fetch_stable(
        self, group_id: str, wanted: Iterable[TopicPartition] | None
    ) -> dict[TopicPartition, OffsetValue | None]:
        """As `fetch`, with None wherever an open transaction holds an offset."""
        found = self.fetch(group_id, wanted)
        unstable = self._offsets.pending(group_id).intersection(found if wanted is None else wanted)
        return {**found, **dict.fromkeys(unstable)}

    def replay_pending(self, record: Record, producer_id: int) -> None:
        key = unpack_key(record.key)
        if not isinstance(key, OffsetKey) or record.value is None:
            raise MalformedError("a transaction holds something other than an offset")
        self._groups.keep(self._groups.find_or_draft(key.group_id))
        self._offsets.apply_pending(key, unpack_offset_value(record.value), producer_id)

    def replay_marker(self, producer_id: int, commit: bool) -> None:
        self._offsets.end_transaction(producer_id, commit)

    def describe(self, group_id: str) -> GroupDescription | Refusal:
        group = self._groups.get(group_id)
        return classic.describe(group) if isinstance(group, ClassicGroup) else Refusal.GROUP_ID_NOT_FOUND

    def describe_consumers(self, group_id: str) -> ConsumerGroupDescription | Refusal:
        group = self._groups.get(group_id)
        return consumer.describe(group) if isinstance(group, ConsumerGroup) else Refusal.GROUP_ID_NOT_FOUND

    def list_groups(self) -> list[GroupListing]:
        return [
            GroupListing(
                group.id, "classic" if isinstance(group, ClassicGroup) else "consumer", group.state, group.protocol_type
            )
            for group in self._groups
        ]

    def delete(self, step: Step, group_id: str) -> Refusal | None:
        group = self._groups.get(group_id)
        if group is None:
            return Refusal.GROUP_ID_NOT_FOUND
        if group.state is not GroupState.EMPTY:
            return Refusal.NON_EMPTY_GROUP
        self._offsets.delete_group(step, group_id)
        self._groups.erase(step, group_id)
        return None

    def delete_offsets(
        self, step: Step, group_id: str, partitions: Sequence[TopicPartition]
    ) -> list[Refusal | None] | Refusal:
        group = self._groups.get(group_id)
        if group is None:
            return Refusal.GROUP_ID_NOT_FOUND
        if group.protocol_type != CONSUMER and group.state is not GroupState.EMPTY:
            return Refusal.NON_EMPTY_GROUP
        in_use = topics_in_use(group, self._groups.topics_of(group_id))
        outcomes: list[Refusal | None] = []
        for where in partitions:
            if in_use is None or where.topic_id in in_use:
                outcomes.append(Refusal.GROUP_SUBSCRIBED_TO_TOPIC)
            else:
                outcomes.append(None)
                self._offsets.delete(step, group_id, where)
        return outcomes

    def is_reading(self, group_id: str, where: TopicPartition) -> bool:
        """Whether a member may be subscribed to the topic, or an open transaction holds an offset in it."""
        if (group := self._groups.get(group_id)) is None:
            return False
        in_use = topics_in_use(group, self._groups.topics_of(group_id))
        if in_use is None or where.topic_id in in_use:
            return True
        return any(held.topic_id == where.topic_id for held in self._offsets.pending(group_id))

    def replace_offset(self, step: Step, group_id: str, where: TopicPartition, value: OffsetValue | None) -> None:
        """For an offset that exists, on no member's behalf. An empty group goes with its last offset."""
        if value is not None:
            self._offsets.replace(step, group_id, value, where.partition)
        elif (group := self._groups.get(group_id)) is not None:
            self._offsets.delete(step, group_id, where)
            self._retention.erase_if_unused(step, group)

    def topic_deleted(self, step: Step) -> None:
        self._offsets.start_sweep(step)

    def replay(self, record: Record) -> None:
        key, value = unpack_key(record.key), record.value
        if not isinstance(key, OffsetKey):
            self._groups.replay(key, value)
        elif value is None:
            self._offsets.apply(key, None)
        else:
            self._groups.keep(self._groups.find_or_draft(key.group_id))
            self._offsets.apply(key, unpack_offset_value(value))

    def resume(self, step: Step) -> None:
        self._offsets.drop_pending_unless(self.is_in_transaction)
        for group in self._groups:
            group.resume(step)
        self._offsets.start_sweep(step)
        self._retention.schedule(step)

    def expire(self, step: Step, timer: Hashable) -> None:
        match timer:
            case SweepTimer():
                self._offsets.sweep(step)
            case RetentionTimer():
                self._retention.check(step)
            case _:
                self.membership.expire(step, timer)

    def discard(self) -> None:
        self._groups.discard()
        self._offset_memory.give_back()

    def _commit_first(self, step: Step, group_id: str, request: Commit) -> list[Refusal | None] | Refusal:
        """A commit from outside any generation makes its group, which has no record but its offsets."""
        if request.caller.generation >= 0:
            return Refusal.GROUP_ID_NOT_FOUND
        outcomes = self._groups.check_room(group_id) or self._offsets.commit(step, group_id, request)
        if step.records:
            self._groups.keep(self._groups.draft_classic(group_id))
        return outcomes


def _is_outdated_by(held: OffsetValue | None, copy: PartitionOffset) -> bool:
    if held is None:
        return True
    return (held.offset, held.metadata) != (copy.offset, copy.metadata) if held.is_copied else held.offset < copy.offset
