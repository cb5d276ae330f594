"""The records of `__consumer_offsets`, and what consumers embed in the classic protocol."""

from struct import pack
from types import SimpleNamespace
from uuid import UUID

from kop.coordinator import consumer_schemas as consumer
from kop.coordinator import schemas
from kop.coordinator.fields import pack_string
from kop.coordinator.groups import classic_payloads
from kop.coordinator.groups.directory import TopicShape
from kop.coordinator.names import permit_all
from kop.coordinator.transactions import state
from tests.fuzz.target import accepted, choose

_ID = UUID(int=7)
_PARTITIONS = [consumer.TopicPartition(_ID, index) for index in (0, 2)]
_TOPICS = SimpleNamespace(find={"t": TopicShape(_ID, 3)}.get, name_of={_ID: "t"}.get)
_KINDS = list(consumer.Kind)
_OWNED = pack(">i", 1) + pack_string("t") + pack(">3i", 2, 0, 2)
_SUBSCRIPTION = pack(">hi", 3, 1) + pack_string("t") + pack(">i", -1) + _OWNED + pack(">i", 5) + pack_string("rack")

KEYS = (
    schemas.OffsetKey("g", "t", 1),
    schemas.GroupKey("g"),
    consumer.ConsumerKey(consumer.Kind.PROFILE, "g", "member"),
)
OFFSET = schemas.OffsetValue(_ID, 5, 1, "metadata", 1000, 2000, True, True)
GROUP = schemas.GroupValue(
    "consumer", 1, "range", "m", 9, (schemas.MemberValue("m", None, "c", "h", 1, 2, b"s", b"a"),)
)
TRANSACTION = state.Transaction(7, 1, 60_000, status=state.Status.ONGOING, partitions=set(_PARTITIONS))


def written_again(unpack):
    """What is read can be written, and then reads the same."""

    def run(data):
        read = unpack(data)
        with accepted():
            assert unpack(read.pack()) == read
        return read

    return run


def consumer_value(data):
    kind, data = choose(_KINDS, data)
    return written_again(lambda value: consumer.unpack_consumer_value(kind, value))(data)


def consumer_value_seeds():
    classic, held = consumer.ClassicProfile(1, {"range": b"s"}), dict.fromkeys(_PARTITIONS, 1)
    values = {
        consumer.Kind.GROUP_EPOCH: consumer.Epoch(1, 2),
        consumer.Kind.PROFILE: consumer.Profile("i", topic_names=frozenset("t"), pattern="t.*", classic=classic),
        consumer.Kind.TARGET: consumer.Target(frozenset(_PARTITIONS)),
        consumer.Kind.PROGRESS: consumer.Progress(2, 1, consumer.Phase.REVOKING, held, held),
        consumer.Kind.MATCHES: consumer.Matches(frozenset("t"), 5),
    }
    return [bytes([_KINDS.index(kind)]) + value.pack() for kind, value in values.items()]


def subscription(data):
    read = classic_payloads.read_subscription(data, _TOPICS, permit_all)
    with accepted():
        assert classic_payloads.read_topic_names(data) == read.topic_names
        assert assignment(classic_payloads.pack_assignment(read.owned, data, _TOPICS)).partitions == read.owned
    return read


def subscription_seeds():
    return [version.to_bytes(2) + _SUBSCRIPTION[2:] for version in range(5)]


def assignment(data):
    return classic_payloads.read_assignment(data, _TOPICS, permit_all)


def assignment_seeds():
    return [bytes(2) + _OWNED + pack(">i", 1) + b"u"]
