"""The records of `__consumer_offsets`, in Kafka's layouts. A key starts with its type, a value with its version."""

import struct
from typing import NamedTuple
from uuid import UUID

from kop import formats
from kop.coordinator.consumer_schemas import ConsumerKey, Kind
from kop.coordinator.fields import open_value, pack_string, read_nullable_string, read_string, read_text
from kop.errors import MalformedError, NewerFormatError
from kop.records.reader import Reader, Writer

MAX_STRING_SIZE = 2**15 - 1

_OFFSET_KEY_TYPE = 1
_GROUP_KEY_TYPE = 2
_TOPIC_ID_TAG = 0
# Kafka has a field for this only in version 1, which has none for the topic id. Its readers pass over unknown tags.
_EXPIRE_TIMESTAMP_TAG = 10_000
_FROM_SUBSCRIPTION_TAG = 10_001
_COPIED_TAG = 10_002

_INT16 = struct.Struct(">h")
_INT32 = struct.Struct(">i")
_INT64 = struct.Struct(">q")


class OffsetKey(NamedTuple):
    group_id: str
    topic: str
    partition: int

    def pack(self) -> bytes:
        head = _INT16.pack(_OFFSET_KEY_TYPE)
        return head + pack_string(self.group_id) + pack_string(self.topic) + _INT32.pack(self.partition)


class GroupKey(NamedTuple):
    group_id: str

    def pack(self) -> bytes:
        return _INT16.pack(_GROUP_KEY_TYPE) + pack_string(self.group_id)


class OffsetValue(NamedTuple):
    topic_id: UUID
    offset: int
    leader_epoch: int
    metadata: str
    commit_timestamp: int
    expire_timestamp: int | None = None
    """Set if the commit asked for a retention time of its own."""
    is_from_subscription: bool = False
    """The offset is a Pulsar subscription's position, which no Kafka client has committed."""
    is_copied: bool = False
    """A cluster link has brought the offset, which was committed at its source."""

    def pack(self) -> bytes:
        topic_id, offset, leader_epoch, metadata, commit_timestamp, expiry, is_from_subscription, is_copied = self
        tagged = [(_TOPIC_ID_TAG, topic_id.bytes)]
        if expiry is not None:
            tagged.append((_EXPIRE_TIMESTAMP_TAG, _INT64.pack(expiry)))
        if is_from_subscription:
            tagged.append((_FROM_SUBSCRIPTION_TAG, b""))
        if is_copied:
            tagged.append((_COPIED_TAG, b""))
        out, encoded = Writer(), metadata.encode()
        out.integer(formats.OFFSET_COMMIT.version, 2)
        out.integer(offset, 8)
        out.integer(leader_epoch, 4)
        out.uvarint(len(encoded) + 1)
        out.raw(encoded)
        out.integer(commit_timestamp, 8)
        out.uvarint(len(tagged))
        for tag, content in tagged:
            out.uvarint(tag)
            out.uvarint(len(content))
            out.raw(content)
        return out.take()


class MemberValue(NamedTuple):
    member_id: str
    instance_id: str | None
    client_id: str
    client_host: str
    rebalance_timeout_ms: int
    session_timeout_ms: int
    subscription: bytes
    assignment: bytes

    def pack(self) -> bytes:
        names = (self.member_id, self.instance_id, self.client_id, self.client_host)
        timeouts = struct.pack(">ii", self.rebalance_timeout_ms, self.session_timeout_ms)
        return b"".join([*map(pack_string, names), timeouts, _sized(self.subscription), _sized(self.assignment)])


class GroupValue(NamedTuple):
    protocol_type: str
    generation: int
    protocol: str | None
    leader_id: str | None
    state_timestamp: int
    members: tuple[MemberValue, ...]

    def pack(self) -> bytes:
        head = (
            _INT16.pack(formats.CLASSIC_GROUP.version) + pack_string(self.protocol_type) + _INT32.pack(self.generation)
        )
        head += pack_string(self.protocol) + pack_string(self.leader_id)
        head += struct.pack(">qi", self.state_timestamp, len(self.members))
        return b"".join([head, *(member.pack() for member in self.members)])


def is_storable(text: str) -> bool:
    return len(text) <= MAX_STRING_SIZE // 4 or len(text.encode()) <= MAX_STRING_SIZE


def unpack_key(data: bytes | None) -> OffsetKey | GroupKey | ConsumerKey:
    """Raises MalformedError or NewerFormatError."""
    reader = Reader(memoryview(data or b""))
    key_type = reader.int16()
    if key_type == _OFFSET_KEY_TYPE:
        return OffsetKey(read_string(reader), read_string(reader), reader.int32())
    if key_type == _GROUP_KEY_TYPE:
        return GroupKey(read_string(reader))
    if key_type in tuple(Kind):
        return ConsumerKey.read(Kind(key_type), reader)
    raise NewerFormatError(f"It has key type {key_type}, which this release of kop does not know: upgrade kop.")


def unpack_offset_value(data: bytes) -> OffsetValue:
    """Raises MalformedError or NewerFormatError."""
    reader = open_value(data, formats.OFFSET_COMMIT.version, "The offset commit")
    offset, leader_epoch = reader.int64(), reader.int32()
    metadata = read_text(reader, reader.uvarint() - 1)
    commit_timestamp = reader.int64()
    tagged = {reader.uvarint(): reader.take(reader.uvarint()) for _ in range(reader.uvarint())}
    topic_id = bytes(tagged.get(_TOPIC_ID_TAG, b""))
    if len(topic_id) != 16:
        raise MalformedError("the offset commit has no topic id")
    expiry = tagged.get(_EXPIRE_TIMESTAMP_TAG)
    expire_timestamp = None if expiry is None else Reader(expiry).int64()
    fields = offset, leader_epoch, metadata, commit_timestamp, expire_timestamp
    return OffsetValue(UUID(bytes=topic_id), *fields, _FROM_SUBSCRIPTION_TAG in tagged, _COPIED_TAG in tagged)


def unpack_group_value(data: bytes) -> GroupValue:
    """Raises MalformedError or NewerFormatError."""
    reader = open_value(data, formats.CLASSIC_GROUP.version, "The group")
    return GroupValue(
        protocol_type=read_string(reader),
        generation=reader.int32(),
        protocol=read_nullable_string(reader),
        leader_id=read_nullable_string(reader),
        state_timestamp=reader.int64(),
        members=tuple(_read_member(reader) for _ in range(reader.int32())),
    )


def _read_member(reader: Reader) -> MemberValue:
    return MemberValue(
        member_id=read_string(reader),
        instance_id=read_nullable_string(reader),
        client_id=read_string(reader),
        client_host=read_string(reader),
        rebalance_timeout_ms=reader.int32(),
        session_timeout_ms=reader.int32(),
        subscription=bytes(reader.take(reader.int32())),
        assignment=bytes(reader.take(reader.int32())),
    )


def _sized(data: bytes) -> bytes:
    return _INT32.pack(len(data)) + data
