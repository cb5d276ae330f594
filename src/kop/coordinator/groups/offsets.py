"""The committed offsets of one partition's groups, whatever protocol those groups speak."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from uuid import UUID

from kop.config.settings import Settings
from kop.config.values import INT64_MAX
from kop.coordinator.groups.limits import MAX_COMMIT_SIZE, OFFSET_OVERHEAD
from kop.coordinator.groups.messages import Commit, TopicPartition
from kop.coordinator.machine import Refusal, Step
from kop.coordinator.quota import Share
from kop.coordinator.schemas import OffsetKey, OffsetValue, is_storable

TopicNamer = Callable[[UUID], str | None]
"""Gives the name under which a topic's offsets are stored, or None if no topic has this id."""

OffsetWatcher = Callable[[str, UUID, int], None]
"""Is told the group, topic id and partition of an offset that has come to count or ceased to, durably or not yet."""

_SWEPT_PER_STEP = 1000


@dataclass(frozen=True, slots=True)
class SweepTimer:
    """Carries on a sweep, which is cut into steps so that the loop can run in between."""


class Offsets:
    """An offset counts only while its topic exists. So it is gone with the topic, however late its tombstone is."""

    def __init__(
        self, settings: Settings, memory: Share, topic_name: TopicNamer, watcher: OffsetWatcher | None
    ) -> None:
        self._max_metadata_size = settings.offset_metadata_max_size
        self._memory = memory
        self._topic_name = topic_name
        self._watcher = watcher
        self._by_group: dict[str, dict[OffsetKey, OffsetValue]] = {}
        self._unswept: set[str] = set()
        # Commits in open transactions: for each key, by producer id, oldest first.
        self._pending: dict[str, dict[OffsetKey, dict[int, OffsetValue | None]]] = {}
        self._pending_keys: dict[int, set[OffsetKey]] = {}

    def apply(self, key: OffsetKey, value: OffsetValue | None) -> None:
        """The latest record of a key wins, as it does in compaction, so this one outdates any that are pending."""
        if key.group_id in self._pending:
            self._outdate_pending(key, before=None)
        self._set(key, value)

    def apply_pending(self, key: OffsetKey, value: OffsetValue, producer_id: int) -> None:
        by_producer = self._pending.setdefault(key.group_id, {}).setdefault(key, {})
        self._charge(key, _size(key, value) - _size(key, by_producer.pop(producer_id, None)))
        by_producer[producer_id] = value
        self._pending_keys.setdefault(producer_id, set()).add(key)

    def end_transaction(self, producer_id: int, commit: bool) -> None:
        for key in self._pending_keys.pop(producer_id, ()):
            of_group = self._pending[key.group_id]
            value = of_group[key][producer_id]
            if commit and value is not None:
                self._outdate_pending(key, before=producer_id)
                self._set(key, value)
            self._charge(key, -_size(key, of_group[key].pop(producer_id)))
            if not of_group[key]:
                del of_group[key]
            if not of_group:
                del self._pending[key.group_id]

    def drop_pending_unless(self, is_in_transaction: Callable[[int], bool]) -> None:
        for producer_id in [each for each in self._pending_keys if not is_in_transaction(each)]:
            self.end_transaction(producer_id, commit=False)

    def pending(self, group_id: str) -> set[TopicPartition]:
        """Where an open transaction holds an offset of the group. As in Kafka, a later commit does not end that."""
        committed = self._by_group.get(group_id, {})
        return {
            TopicPartition(value.topic_id, key.partition)
            for key, by_producer in self._pending.get(group_id, {}).items()
            for value in (held or committed.get(key) for held in by_producer.values())
            if value is not None
        }

    def _outdate_pending(self, key: OffsetKey, before: int | None) -> None:
        by_producer = self._pending[key.group_id].get(key, {})
        for producer_id, value in by_producer.items():
            if producer_id == before:
                break
            self._charge(key, -_size(key, value))
            by_producer[producer_id] = None

    def _set(self, key: OffsetKey, value: OffsetValue | None) -> None:
        offsets = self._by_group.setdefault(key.group_id, {})
        replaced = offsets.get(key)
        self._charge(key, _size(key, value) - _size(key, replaced))
        if self._watcher is not None and (either := value or replaced) is not None:
            self._watcher(key.group_id, either.topic_id, key.partition)
        if value is not None:
            offsets[key] = value
        else:
            offsets.pop(key, None)
            if not offsets:
                del self._by_group[key.group_id]

    def commit(
        self, step: Step, group_id: str, request: Commit, is_copied: bool = False
    ) -> list[Refusal | None] | Refusal:
        """Returns an outcome for each offset, or one refusal for all."""
        expire_timestamp = None if request.retention_ms < 0 else min(step.now_ms + request.retention_ms, INT64_MAX)
        outcomes: list[Refusal | None] = []
        accepted = {}
        for (topic_id, partition), offset, leader_epoch, metadata in request.offsets:
            if (topic := self._topic_name(topic_id)) is None:
                outcomes.append(Refusal.UNKNOWN_TOPIC_OR_PARTITION)
            elif _java_length(metadata) > self._max_metadata_size or not is_storable(metadata):
                outcomes.append(Refusal.OFFSET_METADATA_TOO_LARGE)
            else:
                outcomes.append(None)
                value = OffsetValue(
                    topic_id, offset, leader_epoch, metadata, step.now_ms, expire_timestamp, False, is_copied
                )
                accepted[OffsetKey(group_id, topic, partition)] = value
        held, size, replaced = self._by_group.get(group_id, {}), 0, 0
        for key, value in accepted.items():
            size += _size(key, value)
            replaced += _size(key, held.get(key))
        if size > MAX_COMMIT_SIZE:
            return Refusal.INVALID_COMMIT_OFFSET_SIZE
        if size > replaced and not self._memory.of(group_id).has_room(size - replaced):
            return Refusal.POLICY_VIOLATION
        for key, value in accepted.items():
            self._write(step, key, value)
        return outcomes

    def fetch(self, group_id: str, wanted: Iterable[TopicPartition] | None) -> dict[TopicPartition, OffsetValue]:
        """Returns those of the wanted offsets that exist. None asks for all."""
        offsets = self._by_group.get(group_id, {})
        if wanted is None:
            wanted = [TopicPartition(value.topic_id, key.partition) for key, value in offsets.items()]
        found = {}
        for where in wanted:
            if (topic := self._topic_name(where.topic_id)) is not None:
                value = offsets.get(OffsetKey(group_id, topic, where.partition))
                if value is not None and value.topic_id == where.topic_id:
                    found[where] = value
        return found

    def delete_group(self, step: Step, group_id: str) -> None:
        for key in dict.fromkeys([*self._by_group.get(group_id, ()), *self._pending.get(group_id, ())]):
            self._write(step, key, None)

    def delete(self, step: Step, group_id: str, where: TopicPartition) -> None:
        if (topic := self._topic_name(where.topic_id)) is not None:
            key = OffsetKey(group_id, topic, where.partition)
            if key in self._by_group.get(group_id, ()) or key in self._pending.get(group_id, ()):
                self._write(step, key, None)

    def replace(self, step: Step, group_id: str, value: OffsetValue, partition: int) -> None:
        if (topic := self._topic_name(value.topic_id)) is not None:
            self._write(step, OffsetKey(group_id, topic, partition), value)

    def delete_expired(self, step: Step, group_id: str, has_expired: Callable[[OffsetValue], bool]) -> None:
        """Spares an offset that an open transaction is about to replace, since the tombstone would void that too."""
        pending = self._pending.get(group_id, {})
        for key, value in list(self._by_group.get(group_id, {}).items()):
            if key not in pending and has_expired(value):
                self._write(step, key, None)

    def count(self, group_id: str) -> int:
        """Includes those in open transactions."""
        return len(self._by_group.get(group_id, ())) + len(self._pending.get(group_id, ()))

    def start_sweep(self, step: Step) -> None:
        """Has the offsets of deleted topics removed."""
        self._unswept.update(self._by_group)
        if self._unswept:
            step.schedule(SweepTimer(), 0)

    def sweep(self, step: Step) -> None:
        examined = 0
        while self._unswept and examined < _SWEPT_PER_STEP:
            offsets = self._by_group.get(self._unswept.pop(), {})
            examined += 1 + len(offsets)
            for key in [key for key, value in offsets.items() if self._topic_name(value.topic_id) is None]:
                # A tombstone would outdate what a transaction holds for a new topic of the same name.
                if key not in self._pending.get(key.group_id, ()):
                    self._write(step, key, None)
        if self._unswept:
            step.schedule(SweepTimer(), 0)

    def _write(self, step: Step, key: OffsetKey, value: OffsetValue | None) -> None:
        step.write(key.pack(), None if value is None else value.pack())
        if step.producer is not None and value is not None:
            self.apply_pending(key, value, step.producer[0])
        else:
            self.apply(key, value)

    def _charge(self, key: OffsetKey, size: int) -> None:
        if size:
            self._memory.of(key.group_id).add(size)


def _size(key: OffsetKey, value: OffsetValue | None) -> int:
    return 0 if value is None else OFFSET_OVERHEAD + len(key.group_id) + len(key.topic) + len(value.metadata)


def _java_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-be")) // 2
