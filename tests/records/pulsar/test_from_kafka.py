"""Kafka batches as Pulsar messages, and back."""

from base64 import b64decode, b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kop.errors import MalformedError
from kop.ledger.deliveries import deliveries
from kop.protocol.pulsar.codec import broker_metadata
from kop.records import iter_records, read_header
from kop.records.batch import assemble_batch
from kop.records.cleaning import LatestOffsets, empty_batch
from kop.records.markers import Marker, build_marker, read_marker
from kop.records.pulsar.cleaning import compact_message
from kop.records.pulsar.from_kafka import message_from_batch
from kop.records.pulsar.text import is_utf8
from kop.records.reader import Reader
from tests.records.pulsar.stored import NOW_MS, entry_of, frame_of, kafka_frame_of
from tests.support.batches import CODECS, LOG_APPEND_TIME, TRANSACTIONAL, Record, batch
from tests.support.message_layout import messages_of, split_body, split_prefix

DATA = st.binary(max_size=200) | st.text(max_size=20).map(str.encode)
TIMESTAMPS = st.sampled_from([-1, 0, 1, -2]) | st.integers(-(2**62), 2**62 - 1)
HEADERS = st.lists(st.tuples(DATA | st.sampled_from([b"h", b"h.base64"]), st.none() | DATA), max_size=4).map(tuple)
RECORDS = st.builds(Record, st.none() | DATA, st.none() | DATA, HEADERS, TIMESTAMPS)
USUAL = st.builds(Record, DATA, st.none() | DATA, st.just(()), st.integers(0, 10_000))


def converted(data):
    return message_from_batch(memoryview(data), NOW_MS)


@settings(max_examples=60)
@given(
    st.lists(RECORDS | USUAL, min_size=1, max_size=5),
    st.sampled_from(list(CODECS)),
    st.sampled_from([0, LOG_APPEND_TIME, TRANSACTIONAL]),
)
def test_a_batch_comes_back_byte_for_byte_but_uncompressed(records, codec, flags):
    header = {"flags": flags, "producer": (7, 2, 40), "base_offset": 100, "leader_epoch": 3}
    message = converted(batch(*records, codec=codec, **header))
    entry = entry_of(message, base_offset=100, leader_epoch=3)
    assert entry.batch() == batch(*records, **header)
    assert entry.batch_size == len(entry.batch())
    for record, (single, value) in zip(records, messages_of(message.body), strict=True):
        key = b64decode(single.partition_key) if single.partition_key_b64_encoded else single.partition_key.encode()
        assert (key if single.HasField("partition_key") else None) == record.key
        assert (None if single.null_value else value) == record.value
        assert (single.event_time, len(single.properties)) == (max(record.timestamp, 0), len(record.headers))


@pytest.mark.parametrize("timestamp", [-(2**63), 2**63 - 1])
def test_the_furthest_timestamps_come_back(timestamp):
    sent = batch(Record(timestamp=timestamp))
    assert entry_of(converted(sent)).batch() == sent


def test_a_usual_batch_keeps_its_checksum_so_that_no_read_works_it_out():
    sent = batch(Record(b"v", b"\xff", timestamp=7), Record(None, b"k", timestamp=-1))
    assert entry_of(converted(sent)).header().checksum == read_header(memoryview(sent)).checksum


@pytest.mark.parametrize(
    "record",
    [
        pytest.param("8c00 00 00 00 01 01 00", id="padded length"),
        pytest.param("0c 01 00 00 01 01 00", id="attributes"),
        pytest.param("0e 00 8000 00 01 01 00", id="padded timestamp"),
        pytest.param("0e 00 00 8000 01 01 00", id="padded offset"),
        pytest.param("0e 00 00 00 8100 01 00", id="padded key"),
        pytest.param("0e 00 00 00 01 8100 00", id="padded value"),
        pytest.param("0e 00 00 00 01 01 8000", id="padded count of headers"),
        pytest.param("0c 00 00 00 03 01 00", id="key of size -2"),
        pytest.param("0c 00 00 00 01 03 00", id="value of size -2"),
    ],
)
def test_a_batch_that_comes_back_in_other_bytes_has_the_checksum_of_those(record):
    header = read_header(memoryview(batch(b"v")))
    sent, usual = (assemble_batch(header, bytearray.fromhex(each)) for each in (record, "0c 00 00 00 01 01 00"))
    assert entry_of(converted(sent)).batch() == usual != sent


def test_text_stays_plain_and_other_bytes_say_that_they_are_base64():
    headers = ((b"a", "é".encode()), (b"bin", b"\xff\x00"), (b"null", None), (b"\xfe", b"x"), (b"a", b"again"))
    (text, _), (binary, _) = messages_of(
        converted(batch(Record(b"v", "clé".encode(), headers), Record(key=b"\xff"))).body
    )
    assert (text.partition_key, text.partition_key_b64_encoded) == ("clé", False)
    assert (binary.partition_key, binary.partition_key_b64_encoded) == (b64encode(b"\xff").decode(), True)
    assert [(each.key, each.value) for each in text.properties] == [
        ("a", "é"),
        ("bin.base64", "/wA="),
        ("null", ""),
        ("/g==", "x"),
        ("a", "again"),
    ]


def test_utf8_is_judged_as_python_judges_it():
    edges = [0x00, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0]
    for lead in range(0x7F, 0x100):
        for data in (bytes([lead, second]) + b"\x80" * more for second in edges for more in range(3)):
            for cut in (data, data[:-1] + b"a", data[:1]):
                assert is_utf8(Reader(memoryview(cut)), 0, len(cut)) == (cut.decode(errors="ignore").encode() == cut)


@pytest.mark.parametrize(("codec", "number"), [("none", 0), ("lz4", 1), ("gzip", 2), ("zstd", 3), ("snappy", 4)])
def test_the_entry_has_pulsars_layout_and_the_nearest_codec(codec, number):
    sent = batch(Record(timestamp=7), Record(timestamp=9), codec=codec)
    prefix, body = split_prefix(frame_of(converted(sent), base_offset=10)[8:])
    assert (prefix.index, prefix.version, prefix.span, prefix.append_time, prefix.flags) == (11, 1, 2, NOW_MS, 1)
    assert (prefix.batch_header[:8], prefix.batch_header[23:]) == ((10).to_bytes(8), sent[23:61])
    metadata, _ = split_body(body)
    assert (metadata.compression, metadata.publish_time, list(metadata.properties)) == (number, NOW_MS, [])
    assert [(single.event_time, value) for single, value in messages_of(body)] == [(7, b"value"), (9, b"value")]


def test_markers_and_empty_batches_come_back_and_are_known_for_what_they_are():
    marker = build_marker(Marker(7, 1, True, 3), NOW_MS).batch
    assert read_marker(entry_of(converted(marker)).batch()) == Marker(7, 1, True, 3)
    assert entry_of(converted(empty_batch(0, -1))).batch() == empty_batch(0, -1)
    for sent, expected in [(marker, (True, False, 7)), (empty_batch(0, -1), (False, True, -1))]:
        for each in deliveries(memoryview(frame_of(converted(sent)) + kafka_frame_of(sent, 1))):
            assert (each.is_marker, each.is_empty, each.transactional_producer_id) == expected


def test_compaction_keeps_every_offset_in_its_place_in_both_formats():
    keys = [b"old", b"\xff", b"old", b"gone", b"old"]
    sent = memoryview(
        batch(*(Record(None if key == b"gone" else b"v", key, timestamp=5) for key in keys), codec="zstd")
    )
    message, latest = converted(sent), LatestOffsets()
    latest.add(memoryview(batch(Record(key=b"old"), base_offset=5)))
    cleaned = latest.clean(entry_of(message).batch(), NOW_MS, NOW_MS + 1)
    compacted = compact_message(message, cleaned)
    assert entry_of(compacted).batch() == cleaned
    assert [record.offset for record in iter_records(cleaned)] == [1, 3]
    assert split_body(compacted.body)[0].compression == 3
    for each in deliveries(memoryview(frame_of(compacted) + kafka_frame_of(cleaned, 5))):
        assert (each.first_offset, each.last_offset, each.removed, each.sticky_key) == (0, 4, 0b10101, b"\xff")
        assert [single.compacted_out for single, _ in messages_of(each.body())] == [True, False, True, False, True]
        assert split_prefix(broker_metadata(each.append_time, each.last_offset))[0].index == 4


@pytest.mark.parametrize(("codec", "size", "number"), [("lz4", 1000, 0), ("lz4", 2 << 20, 1), ("none", 5 << 20, 3)])
def test_a_reader_gets_a_compressed_body_only_if_it_is_large(codec, size, number):
    (delivery,) = deliveries(memoryview(kafka_frame_of(memoryview(batch(bytes(size), codec=codec)), 1)))
    assert split_body(delivery.body())[0].compression == number
    assert messages_of(delivery.body())[0][1] == bytes(size)


@pytest.mark.parametrize(("timestamp", "furthest_base", "step"), [(5, 6 - 2**63, -1), (-5, 2**63 - 5, 1)])
def test_a_damaged_base_timestamp_that_no_delta_can_bridge_is_refused(timestamp, furthest_base, step):
    message = converted(batch(Record(b"k", b"v", (), timestamp)))
    message.header.base_timestamp = furthest_base
    assert [record.timestamp for record in iter_records(entry_of(message).batch())] == [timestamp]
    message.header.base_timestamp += step
    with pytest.raises(MalformedError, match="too far"):
        entry_of(message).batch()
