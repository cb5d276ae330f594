"""Entries whose frames pass their checksum, but which kop would not have written."""

import tracemalloc

import pytest

from kop.errors import DamageError, MalformedError
from kop.ledger.batches import any_batches, small_batches
from kop.ledger.entry import EntryHeads, EntryScanner
from kop.ledger.frames import make_frame
from kop.ledger.interceptors import append_index
from kop.records.pulsar.message import ValidMessage
from kop.records.pulsar.validation import validate_message
from kop.records.rules import BatchRules
from tests.support.batches import batch
from tests.support.message_layout import body

HUGE = b"\xff" * 9 + b"\1"  # A varint of 2**64 - 1.


def framed(entry):
    return memoryview(make_frame(1, 0, b"", memoryview(entry)))


def kafka_entry(broker_fields=b"\x10\x05", message_fields=b"\x58\x01", cut=(0, 0)):
    """`cut` is taken off the two sizes."""
    broker_size, message_size = len(broker_fields) - cut[0], len(message_fields) - cut[1]
    head = b"\x0e\x02" + broker_size.to_bytes(4) + broker_fields + b"\x0e\x01" + bytes(4) + message_size.to_bytes(4)
    return head + message_fields + batch()


def pulsar_entry(stored_body, size=None):
    header = validate_message(memoryview(body(b"v")), BatchRules(1000, 1000), 1000).header
    header.size = size or header.size
    message = ValidMessage(memoryview(stored_body), -1, header)
    return EntryHeads((append_index,)).for_message(message, 0, 1, 0, 1000) + stored_body


def test_the_entries_that_these_tests_start_from_are_sound():
    for entry in (kafka_entry(), pulsar_entry(body(b"v"))):
        assert small_batches(framed(entry)) == any_batches(framed(entry))[0]


@pytest.mark.parametrize(
    "entry",
    [
        pytest.param(kafka_entry(cut=(1, 0)), id="a field past the broker metadata"),
        pytest.param(kafka_entry(cut=(0, 1)), id="a field past the message metadata"),
        pytest.param(kafka_entry(b"\x10" + HUGE), id="an index past 64 bits with a sign"),
        pytest.param(kafka_entry(b"\x10" + b"\xff" * 8 + b"\x7f"), id="an index that nothing can follow"),
        pytest.param(kafka_entry(message_fields=b"\x58\x07"), id="a first offset below 0"),
        pytest.param(kafka_entry(message_fields=b"\x58\x00"), id="no offset"),
        pytest.param(pulsar_entry(body(b"v")).replace(b"\xc0\x3e\1\x10\0", b"\x10\0\xc0\x3e\1"), id="a late version"),
    ],
)
def test_what_a_fetch_could_misread_is_refused(entry):
    with pytest.raises(MalformedError):
        EntryScanner(framed(entry)).next_entry()
    with pytest.raises(DamageError):
        small_batches(framed(entry))


@pytest.mark.parametrize(
    "stored_body",
    [
        body(b"v", codec="lz4", uncompressed_size=2**31 - 1),
        body(b"v", num_messages_in_batch=2**31 - 1, encryption_keys=[{"key": "k", "value": b"v"}]),
    ],
    ids=["size", "count"],
)
def test_a_huge_claim_is_refused_before_it_costs_anything(stored_body):
    tracemalloc.start()
    try:
        with pytest.raises(DamageError):
            small_batches(framed(pulsar_entry(stored_body)))
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_the_size_that_an_entry_claims_is_not_allocated():
    assert len(small_batches(framed(pulsar_entry(body(b"v"), size=2**31 - 1))).obj) < 2**30
