"""Kafka's record batches and codecs."""

from itertools import product

import lz4.frame
from crc32c import crc32c
from xxhash import xxh32_intdigest

from kop.errors import InvalidTimestampError, MalformedError
from kop.records import codecs, iter_records, read_header, validate_batch
from kop.records.batch import RecordScanner
from kop.records.cleaning import LatestOffsets
from kop.records.columns import ColumnBuilder
from kop.records.foreign import cut_before, import_batches
from kop.records.pulsar.from_kafka import message_from_batch
from kop.records.pulsar.to_kafka import batch_from_message
from kop.records.rules import BatchRules
from kop.records.survey import scan_records, skim_usual_records
from tests.fuzz.target import accepted, choose, unless_none
from tests.support.batches import CODECS, CONTROL, TRANSACTIONAL, Record, batch, compress, dirty_memory

NOW = 1_700_000_000_000
LIMIT = 16 * 1024
RULES = (
    BatchRules(LIMIT, LIMIT),
    BatchRules(LIMIT, LIMIT, log_append_time=True),
    BatchRules(LIMIT, LIMIT, codec=codecs.LZ4, requires_keys=True, max_timestamp_lag_ms=1000),
)
_WAYS = list(product(RULES, ("none", "lz4", "zstd", "as it is")))
_HEADER_SIZE = 61

PLAIN = batch(Record(b"one", b"k", timestamp=NOW), Record(b"x" * 130, b"k", timestamp=NOW + 200))
VARIED = batch(
    Record(None, b"\xff\xfe", ((b"h", b"v"), (b"\x80", None), (b"", b"\xc3")), NOW),
    Record(b"", "é€😀".encode(), timestamp=-1),
    producer=(7, 1, 0),
    flags=TRANSACTIONAL,
)
_UNNUMBERED = batch(*[Record(b"v", b"k", timestamp=NOW, offset_delta=0)] * 2)
_MARKER = batch(Record(bytes(6), b"\0\0\0\1", timestamp=NOW), producer=(7, 1, -1), flags=TRANSACTIONAL | CONTROL)
_COMPACTED = batch(Record(b"v", b"k", timestamp=NOW, offset_delta=2), base_offset=5, last_offset_delta=4)


def mended(data, codec="none"):
    """With a length and a checksum that fit. The records are compressed after they have been mutated."""
    whole = bytearray(data)
    if codec != "as it is" and len(whole) >= _HEADER_SIZE:
        whole[22] |= CODECS[codec][0]
        whole[_HEADER_SIZE:] = compress(data[_HEADER_SIZE:], codec)
        whole[8:12] = (len(whole) - 12).to_bytes(4)
        whole[17:21] = crc32c(whole[21:]).to_bytes(4)
    return memoryview(whole)


def read_every_way(stored):
    """Consumers of both protocols, Spark and compaction must all find the same records."""
    header, records = read_header(stored), list(iter_records(stored))
    assert (header.size, header.checksum) == (len(stored), crc32c(stored[21:]))
    assert header.record_count == len(records)
    assert all(record.timestamp <= header.max_timestamp for record in records)
    message = message_from_batch(stored, NOW)
    assert message.checksum == crc32c(message.body)
    restored = batch_from_message(message.body, message.header, message.flags)
    assert (list(iter_records(restored)), read_header(restored).checksum) == (records, crc32c(restored[21:]))
    if not header.has(CONTROL):
        _check_columns(stored, records)
        _check_compaction(stored, records)
    return bytes(stored), bytes(message.body), records


def _check_columns(stored, records):
    builder = ColumnBuilder(dirty_memory, 0, 2**63 - 1, 4 * LIMIT, with_headers=True)
    builder.begin(stored)
    try:
        builder.fill()
    except InvalidTimestampError:
        assert any(abs(record.timestamp) * 1000 >= 2**63 for record in records)  # Kafka takes those; Spark cannot.
        return
    columns = builder.take()
    records, headers = records[: columns.rows], columns.headers
    assert columns.rows
    assert _cells(columns.keys) == [record.key for record in records]
    assert _cells(columns.values) == [record.value for record in records]
    assert list(columns.offsets) == [record.offset for record in records]
    assert list(columns.timestamps_us) == [record.timestamp * 1000 for record in records]
    pairs = zip(_cells(headers.keys), _cells(headers.values), strict=True)
    assert list(pairs) == [pair for record in records for pair in record.headers]


def _cells(column):
    bounds = column.bounds
    return [
        column.data[bounds[row] : bounds[row + 1]] if column.validity[row // 8] >> row % 8 & 1 else None
        for row in range(len(bounds) - 1)
    ]


def _check_compaction(stored, records):
    latest = LatestOffsets()
    latest.add(stored)
    if not read_header(stored).has(0x40):  # With a delete horizon, tombstones may go too.
        cleaned = latest.clean(stored, NOW, NOW + 1)
        kept = {record.key: (record.offset, record.value) for record in records if record.key is not None}
        assert {each.key: (each.offset, each.value) for each in iter_records(cleaned)} == kept if cleaned else not kept


def produced(data):
    (rules, codec), data = choose(_WAYS, data)
    valid = validate_batch(mended(data, codec), rules, NOW)
    with accepted():
        read = read_every_way(valid.batch)
        assert [record.offset for record in read[2]] == list(range(valid.header.record_count))
    return read


def produced_seeds():
    return [bytes([way]) + PLAIN for way in range(len(_WAYS))] + [b"\0" + VARIED, b"\4" + VARIED, b"\0" + _UNNUMBERED]


def mirrored(data):
    codec, data = choose(("none", "lz4", "as it is"), data)
    batches = import_batches(mended(data, codec), LIMIT)
    with accepted():
        whole = [each for each in batches if each.batch is not None]
        cut = [cut_before(each, each.end_offset - 1) for each in whole if each.marker is None]
        return [(each.end_offset, each.marker, each.batch and read_every_way(each.batch)) for each in batches + cut]


def mirrored_seeds():
    return [b"\0" + each for each in (PLAIN, VARIED, _MARKER, _COMPACTED)] + [b"\1" + PLAIN, b"\2" + PLAIN + _COMPACTED]


def skimmed(data):
    """The skim may give up at any time, but what it accepts, the scan must."""
    view = memoryview(data)
    try:
        header = read_header(view)
        header.attributes = 0
        skim = unless_none(skim_usual_records(RecordScanner(view, header, LIMIT)))
    except MalformedError:
        return unless_none(None)
    scan = scan_records(RecordScanner(view, header, LIMIT))
    found, expected = ((each.earliest, each.latest, each.numbered, each.keyed) for each in (skim, scan))
    assert found == expected
    return found


def inflater(codec):
    return lambda data: bytes(codecs.decompress(codec, memoryview(data), LIMIT))


def compressed_seeds(*names):
    # gzip's own header holds the time.
    packers = [
        (lambda data: codecs.compress(codecs.GZIP, data)) if name == "gzip" else CODECS[name][1] for name in names
    ]
    return lambda: [pack(content) for pack in packers for content in (b"a", PLAIN, bytes(LIMIT))]


def lz4_frame(data):
    frame = bytearray(data)
    if len(frame) > 14:
        checksum_at = 14 if frame[4] & 0x08 else 6
        frame[checksum_at] = xxh32_intdigest(frame[4:checksum_at]) >> 8 & 255
    content = bytes(codecs.decompress(codecs.LZ4, memoryview(frame), LIMIT))
    with accepted():
        assert content == lz4.frame.decompress(frame)
    return content


def lz4_seeds():
    return [
        lz4.frame.compress(content, block_linked=False, store_size=flag, block_checksum=flag, content_checksum=flag)
        for content in (b"a", PLAIN)
        for flag in (False, True)
    ]
