# cython: wraparound=False, initializedcheck=False
"""Turns a Kafka batch into a Pulsar batch, from which every record can be restored."""

from crc32c import crc32c

from kop.errors import MalformedError
from kop.records.batch import CODEC_MASK, HEADER_SIZE, MAX_STORED_INFLATED_SIZE, RecordScanner, take_header
from kop.records.checksums import extended, shifted
from kop.records.pulsar.codecs import FOR_KAFKA_CODEC, NONE, ZSTD, deflate
from kop.records.pulsar.message import FROM_KAFKA, ValidMessage
from kop.records.pulsar.metadata import BASE64_SUFFIX, CHECKSUM_MAGIC, NAME_IN_BASE64, NULL_VALUE, VALUE_IN_BASE64
from kop.records.pulsar.output import Output, sized, uvarint_size, varint_size
from kop.records.pulsar.text import encoded_size, is_utf8, put_encoded
from kop.records.reader import Reader

# Tiny records triple in size, which could take a batch past the 5 MB that Pulsar's clients accept.
_ALWAYS_COMPRESSED_FROM = 4 * 1024 * 1024
_USUAL_GROWTH = 16  # Of a record.
_NULL = 1  # -1, as a varint.

# Protobuf keys: the field number times 8, plus the wire type.
_PUBLISH_TIME, _COMPRESSION, _UNCOMPRESSED_SIZE, _NUM_MESSAGES_IN_BATCH = 3 << 3, 8 << 3, 9 << 3, 11 << 3
_PROPERTY, _KEY, _PAYLOAD_SIZE, _EVENT_TIME = 1 << 3 | 2, 2 << 3 | 2, 3 << 3, 5 << 3
_KEY_IN_BASE64, _NULL_VALUE = 6 << 3, 9 << 3
_PROPERTY_NAME, _PROPERTY_VALUE = 1 << 3 | 2, 2 << 3 | 2
_OWN_FIELD = 1000 << 3
_PRODUCER = b"\x0a\x05kafka\x10\x00"  # producer_name and sequence_id, which Pulsar requires.
_COMPACTED_OUT = b"\0\0\0\4\x18\x00\x20\x01"
_CHECKSUM_AT, _METADATA_SIZE_AT, _METADATA_AT = 2, 6, 10


def message_from_batch(batch: memoryview, publish_time: int) -> ValidMessage:
    """Takes any valid batch, a marker too, placed in a log or not. Offsets without a record are `compacted_out`.

    It is compressed as the batch was.
    """
    return converted(batch, publish_time, -1, 0)


def converted(batch: memoryview, publish_time: int, codec: int, compressed_from: int) -> ValidMessage:
    """Codec -1 stands for the counterpart of the batch's."""
    reader = Reader(batch)
    header = take_header(reader)
    records = RecordScanner(batch, header, MAX_STORED_INFLATED_SIZE, reader)
    records_size, count = records.records_end - records.reader.position, header.last_offset_delta + 1
    out = begin_body(records_size + _USUAL_GROWTH * min(count, records_size) + 64)
    out.raw(_PRODUCER)
    out.field(_PUBLISH_TIME, publish_time)
    out.field(_NUM_MESSAGES_IN_BATCH, count)
    payload_start = begin_payload(out)
    index, start, keeps_checksum = 0, records.record_end, not header.codec()
    while records.next_record():
        keeps_checksum = keeps_checksum and _comes_back_as_it_is(records, start)
        if not index <= records.offset_delta < count:
            raise MalformedError("the batch's offsets do not rise within its span")
        put_compacted_out(out, records.offset_delta - index)
        index, start = records.offset_delta + 1, records.record_end
        _put_message(out, records)
    put_compacted_out(out, count - index)
    if codec < 0:
        codec = FOR_KAFKA_CODEC[header.codec()]
    if out.size < compressed_from:
        codec = NONE
    elif codec == NONE and out.size >= _ALWAYS_COMPRESSED_FROM:
        codec = ZSTD
    inflated_size = out.size - payload_start
    checksum = end_body(out, payload_start, codec)
    header.attributes &= ~CODEC_MASK
    header.size = HEADER_SIZE + records_size
    if not keeps_checksum:
        header.checksum = 0
    message = ValidMessage(out.written(0), checksum, header, FROM_KAFKA)
    message.inflated_size = inflated_size
    return message


def _comes_back_as_it_is(records: RecordScanner, start: int) -> bool:
    """True for a record with no headers, attributes or padded varints, whose nulls are written as -1."""
    deltas_size = varint_size(records.timestamp_delta) + varint_size(records.offset_delta)
    size = 2 + deltas_size + sized(records.key_size) + sized(records.value_size)
    source = records.reader
    return (
        records.record_end - start == sized(size)
        and source.data[records.record_end - size] == 0
        and (records.key_size >= 0 or source.data[records.key_start - 1] == _NULL)
        and (records.value_size >= 0 or source.data[records.value_start - 1] == _NULL)
    )


def _put_message(out: Output, records: RecordScanner) -> None:
    source, value_start, value_size = records.reader, records.value_start, records.value_size
    size_at = out.reserve(4)
    if records.key_size >= 0:
        in_base64 = not is_utf8(source, records.key_start, records.key_size)
        out.field(_KEY, encoded_size(records.key_size) if in_base64 else records.key_size)
        _put_text(out, source, records.key_start, records.key_size, in_base64)
        if in_base64:
            out.field(_KEY_IN_BASE64, 1)
    out.field(_PAYLOAD_SIZE, max(value_size, 0))
    if value_size < 0:
        out.field(_NULL_VALUE, 1)
    timestamp = records.header.base_timestamp + records.timestamp_delta
    if timestamp > 0:
        out.field(_EVENT_TIME, timestamp)
    elif timestamp < 0:
        out.field(_OWN_FIELD, -(timestamp + 1))
    while records.next_header():
        _put_property(out, records)
    out.integer_at(size_at, out.size - size_at - 4, 4)
    if value_size > 0:
        out.copy(source, value_start, value_size)


def _put_property(out: Output, records: RecordScanner) -> None:
    source = records.reader
    name_size, text_size, encoding = records.key_size, records.value_size, 0
    if not is_utf8(source, records.key_start, name_size):
        name_size, encoding = encoded_size(name_size), NAME_IN_BASE64
    if text_size < 0:
        text_size, encoding = 0, encoding | NULL_VALUE
    elif not is_utf8(source, records.value_start, text_size):
        text_size, encoding = encoded_size(text_size), encoding | VALUE_IN_BASE64
        name_size += len(BASE64_SUFFIX)
    size = 2 + uvarint_size(name_size) + name_size + uvarint_size(text_size) + text_size
    out.field(_PROPERTY, size + (uvarint_size(_OWN_FIELD) + 1 if encoding else 0))
    out.field(_PROPERTY_NAME, name_size)
    _put_text(out, source, records.key_start, records.key_size, encoding & NAME_IN_BASE64 != 0)
    if encoding & VALUE_IN_BASE64:
        out.raw(BASE64_SUFFIX)
    out.field(_PROPERTY_VALUE, text_size)
    _put_text(out, source, records.value_start, records.value_size, encoding & VALUE_IN_BASE64 != 0)
    if encoding:
        out.field(_OWN_FIELD, encoding)


def _put_text(out: Output, source: Reader, start: int, size: int, in_base64: bool) -> None:
    if in_base64:
        put_encoded(out, source, start, size)
    elif size > 0:
        out.copy(source, start, size)


def put_compacted_out(out: Output, count: int) -> None:
    for _each in range(count):
        out.raw(_COMPACTED_OUT)


def begin_body(capacity: int) -> Output:
    """The fields of MessageMetadata come next, but for those of compression."""
    out = Output(capacity)
    out.integer(CHECKSUM_MAGIC, 2)
    out.reserve(8)
    return out


def begin_payload(out: Output) -> int:
    """Leaves room for the codec and for the payload's size, as a varint that is padded to five bytes."""
    out.field(_COMPRESSION, NONE)
    out.uvarint(_UNCOMPRESSED_SIZE)
    out.reserve(5)
    out.integer_at(_METADATA_SIZE_AT, out.size - _METADATA_AT, 4)
    return out.size


def end_body(out: Output, payload_start: int, codec: int) -> int:
    """Compresses the payload, and returns the CRC32C of the whole body."""
    size = out.size - payload_start
    for index in range(5):
        out.integer_at(payload_start - 5 + index, size >> (7 * index) & 127 | (128 if index < 4 else 0), 1)
    if codec != NONE:
        out.integer_at(payload_start - 7, codec, 1)
        compressed = Reader(memoryview(deflate(codec, out.written(payload_start))))
        out.size = payload_start
        out.copy(compressed, 0, compressed.end)
    checksum = crc32c(out.written(_METADATA_SIZE_AT))
    out.integer_at(_CHECKSUM_AT, checksum, 4)
    return body_checksum(checksum, out.size)


def body_checksum(checksum: int, size: int) -> int:
    """The CRC32C of all of a body, worked out from the one inside it."""
    return shifted(extended(extended(0, CHECKSUM_MAGIC, 2), checksum, 4), size - _METADATA_SIZE_AT) ^ checksum
