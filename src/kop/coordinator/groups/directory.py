"""What groups need to know about topics."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple, Protocol
from uuid import UUID

from kop.broker.service import BrokerService
from kop.coordinator.names import stored_topic_name

_RECOUNT_INTERVAL_MS = 100


class TopicShape(NamedTuple):
    id: UUID
    partition_count: int


class TopicDirectory(Protocol):
    def version(self) -> Hashable:
        """Changes soon after a topic has appeared, grown or vanished. It is cheap enough for every heartbeat."""

    def find(self, name: str) -> TopicShape | None:
        """Takes a name as a client wrote it."""

    def name_of(self, topic_id: UUID) -> str | None:
        """The shortest name that `find` takes."""

    def stored_name(self, topic_id: UUID) -> str | None:
        """The name under which the topic's offsets are stored."""

    def short_names(self) -> list[str]:
        """The names that a pattern is matched against."""


def ids_by_name(topics: TopicDirectory, names: Iterable[str]) -> dict[str, UUID]:
    return {name: shape.id for name in names if (shape := topics.find(name)) is not None}


class BrokerTopics:
    def __init__(self, broker: BrokerService) -> None:
        self._broker = broker
        self._deletions = 0
        self._partition_count = 0
        self._counted_at_ms: int | None = None
        broker.topics.deletion_listeners.append(self._count_deletion)

    def version(self) -> Hashable:
        """Between two deletions, every change adds partitions."""
        now_ms = self._broker.clock.now_ms()
        if self._counted_at_ms is None or not 0 <= now_ms - self._counted_at_ms < _RECOUNT_INTERVAL_MS:
            self._partition_count = sum(len(topic.partitions) for topic in self._broker.topics)
            self._counted_at_ms = now_ms
        return self._deletions, self._partition_count

    def find(self, name: str) -> TopicShape | None:
        topic = self._broker.find_topic(name)
        return None if topic is None else TopicShape(topic.id, len(topic.partitions))

    def name_of(self, topic_id: UUID) -> str | None:
        topic = self._broker.topics.by_id(topic_id)
        return None if topic is None else self._broker.names.shortest(topic.name)

    def stored_name(self, topic_id: UUID) -> str | None:
        topic = self._broker.topics.by_id(topic_id)
        return None if topic is None else stored_topic_name(topic.name)

    def short_names(self) -> list[str]:
        names = (self._broker.names.shortest(topic.name) for topic in self._broker.topics)
        return [name for name in names if "/" not in name]

    def _count_deletion(self, _: object) -> None:
        self._deletions += 1
        self._counted_at_ms = None
