"""Which of a group's offsets are in use, and when the others expire. The rules are those of KIP-211 and KIP-496."""

from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

from kop.coordinator.groups.classic_group import ClassicGroup
from kop.coordinator.groups.classic_payloads import CONSUMER, read_topic_names
from kop.coordinator.groups.consumer.group import ConsumerGroup
from kop.coordinator.groups.directory import TopicDirectory, ids_by_name
from kop.coordinator.groups.messages import GroupState
from kop.coordinator.groups.offsets import Offsets
from kop.coordinator.groups.registry import Group, Registry
from kop.coordinator.machine import Step
from kop.coordinator.schemas import OffsetValue
from kop.errors import MalformedError

_MINUTE_MS = 60_000
_EXAMINED_PER_STEP = 1000


@dataclass(frozen=True, slots=True)
class RetentionTimer:
    """Starts a check of every group, or carries one on."""


class Retention:
    def __init__(self, groups: Registry, offsets: Offsets) -> None:
        self._groups = groups
        self._offsets = offsets
        self._unchecked: list[str] = []

    def schedule(self, step: Step) -> None:
        interval_ms = self._groups.settings.offsets_retention_check_interval_ms
        step.schedule(RetentionTimer(), 0 if self._unchecked else interval_ms)

    def check(self, step: Step) -> None:
        """Removes expired offsets, and the groups that are left with neither offsets nor members."""
        self._unchecked = self._unchecked or [group.id for group in self._groups]
        retention_ms = self._groups.settings.offsets_retention_minutes * _MINUTE_MS
        examined = 0
        while self._unchecked and examined < _EXAMINED_PER_STEP:
            examined += 1
            if (group := self._groups.get(self._unchecked.pop())) is None:
                continue
            if count := self._offsets.count(group.id):
                examined += count
                has_expired = _expiry_rule(group, self._groups.topics_of(group.id), step.now_ms, retention_ms)
                self._offsets.delete_expired(step, group.id, has_expired)
            self.erase_if_unused(step, group)
        self.schedule(step)

    def erase_if_unused(self, step: Step, group: Group) -> None:
        awaits_a_join = isinstance(group, ClassicGroup) and group.roster.invited
        if not self._offsets.count(group.id) and group.state is GroupState.EMPTY and not awaits_a_join:
            self._groups.erase(step, group.id)


def topics_in_use(group: Group, topics: TopicDirectory) -> set[UUID] | None:
    """None means that the group's subscriptions cannot be read, so that any topic may be in use."""
    if isinstance(group, ConsumerGroup):
        return set(ids_by_name(topics, group.records.subscribed_names()).values())
    if group.state is GroupState.EMPTY:
        return set()
    if group.protocol_type != CONSUMER or group.protocol is None:
        return None
    try:
        subscriptions = {member.protocols.get(group.protocol, b"") for member in group.roster}
        names = set[str]().union(*map(read_topic_names, subscriptions))
    except MalformedError:
        return None
    return set(ids_by_name(topics, names).values())


def _expiry_rule(
    group: Group, topics: TopicDirectory, now_ms: int, retention_ms: float
) -> Callable[[OffsetValue], bool]:
    """A classic group that has had members counts from the time when it became empty, any other from the commit."""
    in_use, empty_since = topics_in_use(group, topics), None
    if isinstance(group, ClassicGroup):
        if group.state is GroupState.EMPTY and group.protocol_type:
            empty_since = group.state_timestamp
        elif group.state not in (GroupState.EMPTY, GroupState.STABLE):
            in_use = None

    def has_expired(value: OffsetValue) -> bool:
        if in_use is None or value.topic_id in in_use:
            return False
        if value.expire_timestamp is not None:
            return now_ms >= value.expire_timestamp
        # Unlike Kafka, an offset that is committed for a group that has long been empty gets its full time.
        return now_ms - max(empty_since or 0, value.commit_timestamp) >= retention_ms

    return has_expired
