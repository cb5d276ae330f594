"""The bytes here were read from the `__consumer_offsets` of Apache Kafka 4.4.0."""

from uuid import UUID

import pytest

from kop.coordinator.schemas import (
    GroupKey,
    GroupValue,
    MemberValue,
    OffsetKey,
    OffsetValue,
    unpack_group_value,
    unpack_key,
    unpack_offset_value,
)
from kop.errors import MalformedError, NewerFormatError

MEMBER_ID = "one-a3d890dd-264d-4ddd-beda-44a6dd7db64d"
MEMBER = MemberValue(MEMBER_ID, "one", "wire-client", "/127.0.0.1", 120000, 120000, b"subscription", b"assignment-0")
OFFSET = OffsetValue(UUID("5df1d4af-4fe9-49a9-8f31-09ddd69d5f71"), 42, 0, "é", 1798204731482)
STORED = {
    "offset key": (OffsetKey("g", "orders", 0), unpack_key, "000100016700066f726465727300000000"),
    "group key": (GroupKey("golden"), unpack_key, "00020006676f6c64656e"),
    "offset": (
        OFFSET,
        unpack_offset_value,
        "0004000000000000002a0000000003c3a9000001a2ad5ab05a0100105df1d4af4fe949a98f3109ddd69d5f71",
    ),
    "new group": (
        GroupValue("", 0, None, None, 1798204731773, ()),
        unpack_group_value,
        "0003000000000000ffffffff000001a2ad5ab17d00000000",
    ),
    "stable group": (
        GroupValue("test", 1, "range", MEMBER_ID, 1798204731790, (MEMBER,)),
        unpack_group_value,
        "000300047465737400000001000572616e676500286f6e652d61336438393064642d323634642d346464642d626564612d343461366464"
        "376462363464000001a2ad5ab18e0000000100286f6e652d61336438393064642d323634642d346464642d626564612d34346136646437"
        "646236346400036f6e65000b776972652d636c69656e74000a2f3132372e302e302e310001d4c00001d4c00000000c7375627363726970"
        "74696f6e0000000c61737369676e6d656e742d30",
    ),
}
each_stored = pytest.mark.parametrize(("value", "unpack", "stored"), STORED.values(), ids=STORED)


@each_stored
def test_the_bytes_are_kafkas(value, unpack, stored):
    assert value.pack().hex() == stored
    assert unpack(bytes.fromhex(stored)) == value


@each_stored
def test_bytes_cut_short_are_malformed(value, unpack, stored):
    for end in range(0, len(stored), 2):
        with pytest.raises(MalformedError):
            unpack(bytes.fromhex(stored[:end]))


@each_stored
def test_an_unknown_type_or_version_is_refused_by_name(value, unpack, stored):
    with pytest.raises(NewerFormatError, match=r" 99\b"):
        unpack(bytes.fromhex("0063" + stored[4:]))


@pytest.mark.parametrize(
    "changes",
    [
        {"expire_timestamp": 2**62},
        {"expire_timestamp": 0, "is_from_subscription": True, "is_copied": True},
        {"offset": -(2**63), "leader_epoch": -(2**31)},
        {"offset": 2**63 - 1, "leader_epoch": 2**31 - 1, "metadata": "é" * 10_000},
    ],
)
def test_an_offset_keeps_its_tags_and_its_furthest_values(changes):
    value = OFFSET._replace(**changes)
    assert unpack_offset_value(value.pack()) == value
