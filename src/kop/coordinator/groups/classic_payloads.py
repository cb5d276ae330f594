"""The subscriptions and assignments that consumers embed in the classic protocol. Readers raise MalformedError."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kop.coordinator.consumer_schemas import TopicPartition, by_topic
from kop.coordinator.fields import pack_string, read_int32s, read_nullable_string, read_string
from kop.coordinator.groups.directory import TopicDirectory, ids_by_name
from kop.coordinator.groups.limits import MAX_EMBEDDED_ITEMS
from kop.coordinator.names import Permit
from kop.errors import MalformedError
from kop.records.reader import Reader

CONSUMER = "consumer"
"""The protocol type of groups whose members embed these."""
_NEWEST_VERSION = 3  # Newer ones only add fields at the end.


class Subscription(NamedTuple):
    version: int
    topic_names: frozenset[str]
    owned: frozenset[TopicPartition]
    rack_id: str | None


class Assignment(NamedTuple):
    partitions: frozenset[TopicPartition]
    has_user_data: bool


def read_topic_names(subscription: bytes) -> frozenset[str]:
    return _Embedded(subscription).names()


def read_subscription(data: bytes, topics: TopicDirectory, permit: Permit) -> Subscription:
    """Leaves out the topics that `permit` turns down."""
    source = _Embedded(data)
    names = frozenset(filter(permit, source.names()))
    source.skip_user_data()
    owned = source.partitions(topics, permit) if source.version >= 1 else frozenset()
    if source.version >= 2:
        source.reader.int32()  # The generation.
    rack_id = read_nullable_string(source.reader) if source.version >= 3 else None
    return Subscription(source.version, names, owned, rack_id or None)


def read_assignment(data: bytes, topics: TopicDirectory, permit: Permit) -> Assignment:
    if not data:
        return Assignment(frozenset(), False)
    source = _Embedded(data)
    return Assignment(source.partitions(topics, permit), source.skip_user_data() > 0)


def pack_assignment(partitions: Iterable[TopicPartition], subscription: bytes, topics: TopicDirectory) -> bytes:
    """Answers a subscription that has been read before: in its version, and with the names that it uses."""
    source = _Embedded(subscription)
    names = {topic_id: name for name, topic_id in ids_by_name(topics, sorted(source.names())).items()}
    listed = [
        pack_string(name) + struct.pack(f">i{len(indexes)}i", len(indexes), *indexes)
        for topic_id, indexes in by_topic(partitions).items()
        if (name := names.get(topic_id) or topics.name_of(topic_id)) is not None
    ]
    no_user_data = struct.pack(">i", -1)
    return b"".join([struct.pack(">hi", source.version, len(listed)), *listed, no_user_data])


class _Embedded:
    def __init__(self, data: bytes) -> None:
        self.reader = Reader(memoryview(data))
        self.version = min(self.reader.int16(), _NEWEST_VERSION)
        self._items_left = MAX_EMBEDDED_ITEMS
        if self.version < 0:
            raise MalformedError("the version is negative")

    def names(self) -> frozenset[str]:
        return frozenset(read_string(self.reader) for _ in range(self._count()))

    def skip_user_data(self) -> int:
        size = max(self.reader.int32(), 0)
        self.reader.skip(size)
        return size

    def partitions(self, topics: TopicDirectory, permit: Permit) -> frozenset[TopicPartition]:
        """Leaves out the topics that do not exist."""
        found: list[TopicPartition] = []
        for _ in range(self._count()):
            name = read_string(self.reader)
            indexes: Sequence[int] = read_int32s(self.reader, self._count())
            if (shape := topics.find(name)) is not None and permit(name):
                found += [TopicPartition(shape.id, index) for index in indexes]
        return frozenset(found)

    def _count(self) -> int:
        count = self.reader.int32()
        if not 0 <= count <= self._items_left:
            raise MalformedError(f"a list of {count} items is out of bounds")
        self._items_left -= count
        return count
