"""Which groups exist in one partition, and which protocol each speaks."""

from collections.abc import Iterator

from kop.config.settings import Settings
from kop.coordinator.consumer_schemas import ConsumerKey, Kind, unpack_consumer_value
from kop.coordinator.groups.classic_group import ClassicGroup
from kop.coordinator.groups.consumer.group import ConsumerGroup
from kop.coordinator.groups.directory import TopicCatalog, TopicDirectory
from kop.coordinator.groups.limits import GROUP_OVERHEAD, GroupQuotas
from kop.coordinator.machine import Refusal, Step
from kop.coordinator.names import split_stored_id
from kop.coordinator.quota import Share
from kop.coordinator.schemas import GroupKey, unpack_group_value

Group = ClassicGroup | ConsumerGroup


class Registry:
    def __init__(self, settings: Settings, quotas: GroupQuotas, topics: TopicCatalog) -> None:
        self.settings = settings
        self._topics = topics
        self._count = Share(quotas.groups)
        self._memory = Share(quotas.membership)
        self._groups: dict[str, Group] = {}

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups.values())

    def get(self, group_id: str) -> Group | None:
        return self._groups.get(group_id)

    def find_or_draft(self, group_id: str) -> Group:
        """A group that does not exist behaves as an empty classic one, and comes to exist only through `keep`."""
        return self._groups.get(group_id) or self.draft_classic(group_id)

    def draft_classic(self, group_id: str) -> ClassicGroup:
        return ClassicGroup(group_id, self.settings, self._memory.of(group_id))

    def draft_consumer(self, group_id: str) -> ConsumerGroup:
        return ConsumerGroup(group_id, self.settings, self._memory.of(group_id), self.topics_of(group_id))

    def topics_of(self, group_id: str) -> TopicDirectory:
        return self._topics.seen_from(split_stored_id(group_id)[0])

    def check_room(self, group_id: str) -> Refusal | None:
        if group_id in self._groups:
            return None
        count, memory = self._count.of(group_id), self._memory.of(group_id)
        return (
            None if count.has_room(1) and memory.has_room(GROUP_OVERHEAD + len(group_id)) else Refusal.POLICY_VIOLATION
        )

    def keep(self, group: Group) -> None:
        """Replaces any other group of the same id."""
        if self._groups.get(group.id) is not group:
            self._forget(group.id)
            self._groups[group.id] = group
            self._count.of(group.id).add(1)
            self._memory.of(group.id).add(GROUP_OVERHEAD + len(group.id))

    def erase(self, step: Step, group_id: str) -> None:
        """Deletes a group's records, but not its offsets."""
        group = self._groups.get(group_id)
        if isinstance(group, ConsumerGroup):
            group.cancel_timers(step)
            group.records.erase(step)
        elif group is not None:
            group.dissolve(step)
            step.write(GroupKey(group_id).pack(), None)
        self._forget(group_id)

    def replay(self, key: GroupKey | ConsumerKey, value: bytes | None) -> None:
        """A value says which protocol its group speaks. A tombstone concerns only a group of its own protocol.

        So it does not matter which of the records from before a change of protocol have been compacted away.
        """
        group = self._groups.get(key.group_id)
        if isinstance(key, GroupKey):
            if value is not None:
                self.keep(group := group if isinstance(group, ClassicGroup) else self.draft_classic(key.group_id))
                group.restore(unpack_group_value(value))
            elif isinstance(group, ClassicGroup):
                self._forget(key.group_id)
        elif value is not None:
            self.keep(group := group if isinstance(group, ConsumerGroup) else self.draft_consumer(key.group_id))
            group.records.apply(key.kind, key.name, unpack_consumer_value(key.kind, value))
        elif isinstance(group, ConsumerGroup):
            group.records.apply(key.kind, key.name, None)
            if key.kind is Kind.GROUP_EPOCH:
                self._forget(key.group_id)

    def discard(self) -> None:
        self._count.give_back()
        self._memory.give_back()

    def _forget(self, group_id: str) -> None:
        if (group := self._groups.pop(group_id, None)) is not None:
            (group.records if isinstance(group, ConsumerGroup) else group.roster).clear()
            self._count.of(group_id).add(-1)
            self._memory.of(group_id).add(-GROUP_OVERHEAD - len(group_id))
