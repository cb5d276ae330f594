"""The bytes here were written by the record classes of Apache Kafka 4.4."""

from uuid import UUID

import pytest

from kop.coordinator.consumer_schemas import (
    ClassicProfile,
    ConsumerKey,
    Epoch,
    Kind,
    Matches,
    Phase,
    Profile,
    Progress,
    Target,
    TopicPartition,
    unpack_consumer_value,
)
from kop.coordinator.schemas import unpack_key
from kop.errors import MalformedError, NewerFormatError

ZERO, ONE = (TopicPartition(UUID(int=7), index) for index in range(2))
RECORDS = [
    (ConsumerKey(Kind.GROUP_EPOCH, "g"), Epoch(3, -5), "0003000167", "000000000003010008fffffffffffffffb"),
    (ConsumerKey(Kind.TARGET_EPOCH, "g"), Epoch(3), "0006000167", "00000000000300"),
    (
        ConsumerKey(Kind.PROFILE, "g", "m"),
        Profile(None, "r", "c", "/h", frozenset("t"), "u.*", 9, "range"),
        "000500016700016d",
        "00000002720263032f6802027404752e2a000000090672616e676500",
    ),
    (
        ConsumerKey(Kind.PROFILE, "g", "m"),
        Profile("i", classic=ClassicProfile(8, {"p": b"s"})),
        "000500016700016d",
        "000002690001010101ffffffff0001000c010000000802027002730000",
    ),
    (
        ConsumerKey(Kind.TARGET, "g", "m"),
        Target(frozenset([ZERO, ONE])),
        "000700016700016d",
        "000002000000000000000000000000000000070300000000000000010000",
    ),
    (
        ConsumerKey(Kind.PROGRESS, "g", "m"),
        Progress(3, 2, Phase.REVOKING, {ZERO: 2}, {ONE: 3}),
        "000800016700016d",
        "0000000000030000000201020000000000000000000000000000000702000000000100050200000002020000000000000000"
        "00000000000000070200000001010005020000000300",
    ),
    (
        ConsumerKey(Kind.MATCHES, "g", "u.*"),
        Matches(frozenset("u"), 6),
        "00100001670003752e2a",
        "00000202750000000000000000000000000000000600",
    ),
]
every_record = pytest.mark.parametrize(
    ("key", "value", "key_hex", "value_hex"), RECORDS, ids=[key.kind.name for key, *_ in RECORDS]
)


@every_record
def test_records_have_kafkas_bytes(key, value, key_hex, value_hex):
    assert (key.pack().hex(), value.pack().hex()) == (key_hex, value_hex)
    assert unpack_key(bytes.fromhex(key_hex)) == key
    assert unpack_consumer_value(key.kind, bytes.fromhex(value_hex)) == value


@every_record
def test_a_value_that_is_cut_short_or_newer_is_refused(key, value, key_hex, value_hex):
    data = bytes.fromhex(value_hex)
    for size in range(len(data)):
        with pytest.raises(MalformedError):
            unpack_consumer_value(key.kind, data[:size])
    with pytest.raises(NewerFormatError):
        unpack_consumer_value(key.kind, b"\0\1" + data[2:])
