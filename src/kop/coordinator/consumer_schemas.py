"""The records of a KIP-848 group, in Kafka's layouts. Every value is of version 0, in the flexible encoding."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import IntEnum
from types import MappingProxyType
from typing import NamedTuple
from uuid import UUID

from kop import formats
from kop.coordinator.fields import FlexibleReader, FlexibleWriter, open_value, pack_string, read_string
from kop.errors import MalformedError
from kop.records.reader import Reader


class TopicPartition(NamedTuple):
    topic_id: UUID
    partition: int


def by_topic(partitions: Iterable[TopicPartition]) -> dict[UUID, list[int]]:
    indexes = defaultdict(list)
    for topic_id, index in partitions:
        indexes[topic_id].append(index)
    return {topic_id: sorted(indexes[topic_id]) for topic_id in sorted(indexes)}


class Kind(IntEnum):
    """Kafka's key types."""

    GROUP_EPOCH = 3
    PROFILE = 5
    TARGET_EPOCH = 6
    TARGET = 7
    PROGRESS = 8
    MATCHES = 16


_UNNAMED = (Kind.GROUP_EPOCH, Kind.TARGET_EPOCH)


class ConsumerKey(NamedTuple):
    kind: Kind
    group_id: str
    name: str = ""
    """A member id, or for MATCHES the pattern."""

    def pack(self) -> bytes:
        head = struct.pack(">h", self.kind) + pack_string(self.group_id)
        return head if self.kind in _UNNAMED else head + pack_string(self.name)

    @classmethod
    def read(cls, kind: Kind, reader: Reader) -> "ConsumerKey":
        return cls(kind, read_string(reader), "" if kind in _UNNAMED else read_string(reader))


class Epoch(NamedTuple):
    epoch: int
    stamp: int = 0
    """For the group's epoch, a hash of the subscribed topics. For the target's, the time at which it was made."""

    def pack(self) -> bytes:
        out = _new_value().int32(self.epoch)
        return bytes(out.tag_zero(struct.pack(">q", self.stamp) if self.stamp else None))

    @classmethod
    def read(cls, reader: FlexibleReader) -> "Epoch":
        epoch, stamp = reader.int32(), reader.tag_zero()
        return cls(epoch, 0 if stamp is None else stamp.int64())


class ClassicProfile(NamedTuple):
    session_timeout_ms: int
    protocols: Mapping[str, bytes]

    def pack(self) -> bytes:
        out = FlexibleWriter().uvarint(1).int32(self.session_timeout_ms).size(len(self.protocols))
        for name, subscription in self.protocols.items():
            out.text(name).data(subscription).tag_zero(None)
        return bytes(out.tag_zero(None))

    @classmethod
    def read(cls, reader: FlexibleReader) -> "ClassicProfile | None":
        if reader.size() < 0:
            return None
        session_timeout_ms, protocols = reader.int32(), {}
        for _ in range(reader.size()):
            name = reader.text()
            protocols[name] = reader.data()
            reader.tag_zero()
        return cls(session_timeout_ms, protocols)


class Profile(NamedTuple):
    """What a member has said about itself."""

    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    topic_names: frozenset[str] = frozenset()
    pattern: str = ""
    rebalance_timeout_ms: int = -1
    assignor: str | None = None
    classic: ClassicProfile | None = None
    """Set for a member that speaks the classic protocol."""

    def pack(self) -> bytes:
        out = _new_value().text(self.instance_id).text(self.rack_id).text(self.client_id).text(self.client_host)
        out.texts(sorted(self.topic_names)).text(self.pattern).int32(self.rebalance_timeout_ms).text(self.assignor)
        return bytes(out.tag_zero(None if self.classic is None else self.classic.pack()))

    @classmethod
    def read(cls, reader: FlexibleReader) -> "Profile":
        return cls(
            instance_id=reader.nullable_text(),
            rack_id=reader.nullable_text(),
            client_id=reader.text(),
            client_host=reader.text(),
            topic_names=frozenset(reader.texts()),
            pattern=reader.nullable_text() or "",
            rebalance_timeout_ms=reader.int32(),
            assignor=reader.nullable_text(),
            classic=None if (tagged := reader.tag_zero()) is None else ClassicProfile.read(tagged),
        )


class Target(NamedTuple):
    """The partitions that the assignor wants a member to have."""

    partitions: frozenset[TopicPartition] = frozenset()

    def pack(self) -> bytes:
        out, topics = _new_value(), by_topic(self.partitions)
        out.size(len(topics))
        for topic_id, indexes in topics.items():
            out.uuid(topic_id).int32s(indexes).tag_zero(None)
        return bytes(out.tag_zero(None))

    @classmethod
    def read(cls, reader: FlexibleReader) -> "Target":
        partitions = _read_partitions(reader, 0)
        reader.tag_zero()
        return cls(frozenset(partitions))


class Phase(IntEnum):
    STABLE = 0
    REVOKING = 1
    """It keeps its epoch until it reports that it has given up what it must."""
    AWAITING_RELEASE = 2
    """It has the target's epoch, but others still hold partitions that are meant for it."""


class Progress(NamedTuple):
    """How far a member is on the way to its target. Each partition comes with the epoch in which the member got it."""

    epoch: int = 0
    previous_epoch: int = -1
    phase: Phase = Phase.STABLE
    assigned: Mapping[TopicPartition, int] = MappingProxyType({})
    revoking: Mapping[TopicPartition, int] = MappingProxyType({})

    def pack(self) -> bytes:
        out = _new_value().int32(self.epoch).int32(self.previous_epoch).int8(self.phase)
        for partitions in (self.assigned, self.revoking):
            topics = by_topic(partitions)
            out.size(len(topics))
            for topic_id, indexes in topics.items():
                epochs = FlexibleWriter().int32s([partitions[TopicPartition(topic_id, index)] for index in indexes])
                out.uuid(topic_id).int32s(indexes).tag_zero(bytes(epochs))
        return bytes(out.tag_zero(None))

    @classmethod
    def read(cls, reader: FlexibleReader) -> "Progress":
        epoch, previous_epoch, phase = reader.int32(), reader.int32(), reader.int8()
        if phase not in tuple(Phase):
            raise MalformedError(f"{phase} is not a state of a member")
        assigned, revoking = _read_partitions(reader, epoch), _read_partitions(reader, epoch)
        reader.tag_zero()
        return cls(epoch, previous_epoch, Phase(phase), assigned, revoking)


class Matches(NamedTuple):
    """The topics that a pattern matched."""

    topic_names: frozenset[str] = frozenset()
    timestamp: int = 0

    def pack(self) -> bytes:
        metadata_offset = 0  # A position in Kafka's metadata log, which kop does not have.
        out = _new_value().texts(sorted(self.topic_names)).int64(metadata_offset).int64(self.timestamp)
        return bytes(out.tag_zero(None))

    @classmethod
    def read(cls, reader: FlexibleReader) -> "Matches":
        topic_names, _, timestamp = frozenset(reader.texts()), reader.int64(), reader.int64()
        reader.tag_zero()
        return cls(topic_names, timestamp)


ConsumerValue = Epoch | Profile | Target | Progress | Matches

_LAYOUTS: dict[Kind, type[ConsumerValue]] = {
    Kind.GROUP_EPOCH: Epoch,
    Kind.PROFILE: Profile,
    Kind.TARGET_EPOCH: Epoch,
    Kind.TARGET: Target,
    Kind.PROGRESS: Progress,
    Kind.MATCHES: Matches,
}


def unpack_consumer_value(kind: Kind, data: bytes) -> ConsumerValue:
    """Raises MalformedError or NewerFormatError."""
    return _LAYOUTS[kind].read(
        FlexibleReader(open_value(data, formats.CONSUMER_GROUP.version, "The consumer group's record"))
    )


def _new_value() -> FlexibleWriter:
    return FlexibleWriter().int16(formats.CONSUMER_GROUP.version)


def _read_partitions(reader: FlexibleReader, default_epoch: int) -> dict[TopicPartition, int]:
    partitions: dict[TopicPartition, int] = {}
    for _ in range(reader.size()):
        topic_id, indexes, tagged = reader.uuid(), reader.int32s(), reader.tag_zero()
        epochs = [default_epoch] * len(indexes) if tagged is None else tagged.int32s()
        if len(epochs) != len(indexes):
            raise MalformedError("partitions and their epochs differ in number")
        partitions.update(zip([TopicPartition(topic_id, index) for index in indexes], epochs, strict=True))
    return partitions
