"""A stored structure of the wrong shape is damage, also where its checksum is good or it has none."""

import struct

import pytest

from kop.broker.links.records import Link
from kop.broker.ownership.bundles import BundleTable
from kop.broker.quotas.clients import Rates
from kop.errors import DamageError
from kop.formats import BinaryFormat, JsonFormat
from kop.ledger.catalog import unpack_catalog
from kop.ledger.chain import Chain
from kop.ledger.durable_cursors import unpack_cursor
from kop.ledger.index import LedgerIndex
from kop.ledger.local.cuts import Cut
from kop.ledger.offload.pending import Pending
from kop.ledger.tips import unpack_page
from kop.metadata.zookeeper import layout
from kop.partition.snapshots import unpack_snapshot


def test_a_field_that_a_flipped_bit_has_renamed_is_named_as_missing():
    counter = JsonFormat("counter", 1)
    fields = counter.unpack(counter.pack(next=5).replace(b"next", b"nexu"), "/ids")
    with pytest.raises(DamageError, match="The counter in /ids is damaged: it has no field 'next'"):
        fields["next"]


def test_an_empty_zookeeper_node_is_damage():
    with pytest.raises(DamageError):
        layout.unpack(b"", "/node")


def test_json_that_is_nested_too_deeply_is_damage():
    with pytest.raises(DamageError):
        JsonFormat("counter", 1).unpack(b"[" * 100_000, "/ids")


@pytest.mark.parametrize(
    ("record", "fields"),
    [
        (Chain, '"ledgers":[],"epoci":1'),
        (Chain, '"ledgers":[7]'),
        (Pending, '"suspects":[[1]]'),
        (Cut, '"rows":[["/","a",1,"A"]]'),
        (BundleTable, '"namespaces":[["a"]]'),
        (Link, '"topics":null'),
        (Rates, '"rates":{"fetch":1e999}'),
    ],
)
def test_a_json_record_of_another_shape_is_damage(record, fields):
    with pytest.raises(DamageError, match="in /key is damaged"):
        record.unpack(f'{{"format":1,{fields}}}'.encode(), "/key")


@pytest.mark.parametrize(
    ("magic", "body", "unpack"),
    [
        (b"kopI", b"", lambda data: LedgerIndex.unpack(data, 1, "")),
        (b"kopI", bytes(25), lambda data: LedgerIndex.unpack(data, 1, "")),
        (b"kopI", struct.pack(">3q", 0, 2**63 - 1, 0), lambda data: LedgerIndex.unpack(data, 1, "")),
        (b"kopC", b"", lambda data: unpack_cursor(data, "")),
        (b"kopC", struct.pack(">qI", 0, 9) + b'["",{},0]' + bytes(8), lambda data: unpack_cursor(data, "")),
        (b"kopT", bytes(76) + b"\0\0\0\x18", lambda data: unpack_page(data, "")),
        (b"kopS", bytes(9), lambda data: unpack_snapshot(data, "", 0)),
        (b"kopM", b"", unpack_catalog),
    ],
)
def test_a_body_of_another_shape_is_damage_despite_its_checksum(magic, body, unpack):
    with pytest.raises(DamageError, match="a field is missing or wrong"):
        unpack(BinaryFormat("", magic, 1).pack(body))
