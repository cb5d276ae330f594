"""An entry, in Pulsar's layout. Its two protobuf messages are written and read field by field, with no objects.

0x0e02 | u32 size | BrokerEntryMetadata | 0x0e01 | u32 CRC32C | u32 size | MessageMetadata | payload

In Pulsar's format all from 0x0e01 on is a producer's, so whatever kop relies on is in BrokerEntryMetadata. There the
"payload" of this module is that whole body; in Kafka's format it is the batch.
"""

from crc32c import crc32c

from kop.errors import MalformedError
from kop.formats import PULSAR_ENTRY, check_version
from kop.ledger.interceptors import Interceptor
from kop.records.batch import CHECKSUMMED_FROM, HEADER_SIZE, LENGTH_COUNTS_FROM, MAGIC, BatchHeader, read_header
from kop.records.checksums import shifted, short_checksum
from kop.records.copying import move_bytes
from kop.records.pulsar.message import ValidMessage
from kop.records.pulsar.to_kafka import batch_from_message
from kop.records.pulsar.validation import stored_message
from kop.records.reader import Reader, Writer

_GATHER_BELOW = 8192  # A smaller payload costs less to move than to send as a buffer of its own.

_BROKER_METADATA_MAGIC = 0x0E02
_CHECKSUM_MAGIC = 0x0E01

# Protobuf keys: the field number times 8, plus the wire type.
_INDEX = 2 << 3
_PUBLISH_TIME = 3 << 3
_NUM_MESSAGES_IN_BATCH = 11 << 3
_EVENT_TIME = 12 << 3
# kop's own fields of BrokerEntryMetadata. The version comes first, so one byte tells an entry's format.
_PULSAR_FORMAT_VERSION = 1000 << 3
_SPAN = 1001 << 3
_APPEND_TIME = 1002 << 3
_FLAGS = 1003 << 3
_BATCH_HEADER = 1004 << 3 | 2
_INFLATED_SIZE = 1005 << 3
_VERSION = PULSAR_ENTRY.version
_MAX_INT64, _MAX_INT32 = 2**63 - 1, 2**31 - 1
_FIRST_FIELD_AT = 14  # In a frame.
_LENGTH_AT, _MAX_TIMESTAMP_AT = 8, 35  # In a batch header.
_NO_PRODUCER = b"\x0a\x00\x10\x00"  # producer_name and sequence_id, which Pulsar requires.
_KAFKA_FORMAT_PROPERTY = b"\x22\x15\x0a\x0centry.format\x12\x05kafka"


def _put_field(out: Writer, key: int, value: int) -> None:
    out.uvarint(key)
    out.uvarint(value)


class EntryHeads:
    """Makes what precedes the payload in an entry. It has one buffer, so it serves one thread."""

    def __init__(self, interceptors: tuple[Interceptor, ...]) -> None:
        self._interceptors = interceptors
        self._head = Writer()

    def for_kafka_batch(self, batch: memoryview, last_offset: int, span: int, max_timestamp: int, now_ms: int) -> bytes:
        covered_from = self._begin_kafka_entry(last_offset, span, max_timestamp, now_ms)
        return self._end_kafka_entry(covered_from, len(batch), crc32c(batch))

    def for_valid_batch(self, header: BatchHeader, base_offset: int, leader_epoch: int, now_ms: int) -> bytes:
        """Goes before `checksummed`, so it ends with the batch's first fields. The batch is not touched."""
        span = header.last_offset_delta + 1
        covered_from = self._begin_kafka_entry(base_offset + span - 1, span, header.max_timestamp, now_ms)
        _put_place(self._head, header, base_offset, leader_epoch)
        return self._end_kafka_entry(covered_from, header.size - CHECKSUMMED_FROM, header.checksum)

    def _begin_kafka_entry(self, last_offset: int, span: int, max_timestamp: int, now_ms: int) -> int:
        """Returns where the entry's checksum starts to count. `event_time` holds the batch's latest timestamp."""
        head = self._head
        head.size = 0
        head.integer(_BROKER_METADATA_MAGIC, 2)
        size_at = head.reserve(4)
        self._intercept(last_offset, now_ms)
        head.integer_at(size_at, head.size - size_at - 4, 4)
        head.integer(_CHECKSUM_MAGIC, 2)
        size_at = head.reserve(8) + 4
        head.raw(_NO_PRODUCER)
        _put_field(head, _PUBLISH_TIME, now_ms)
        head.raw(_KAFKA_FORMAT_PROPERTY)
        _put_field(head, _NUM_MESSAGES_IN_BATCH, span)
        if max_timestamp >= 0:
            _put_field(head, _EVENT_TIME, max_timestamp)
        head.integer_at(size_at, head.size - size_at - 4, 4)
        return size_at

    def _end_kafka_entry(self, covered_from: int, rest_size: int, rest_checksum: int) -> bytes:
        head = self._head
        checksum = shifted(short_checksum(head.copy(covered_from), 0), rest_size) ^ rest_checksum
        head.integer_at(covered_from - 4, checksum, 4)
        return head.copy(0)

    def _intercept(self, last_offset: int, now_ms: int) -> None:
        for interceptor in self._interceptors:
            interceptor.add_fields(self._head, last_offset, now_ms)

    def for_message(self, message: ValidMessage, last_offset: int, span: int, leader_epoch: int, now_ms: int) -> bytes:
        """Goes before `message.body`. The message's own offsets are the last ones of the span."""
        head, header = self._head, message.header
        head.size = 0
        head.integer(_BROKER_METADATA_MAGIC, 2)
        size_at = head.reserve(4)
        _put_field(head, _PULSAR_FORMAT_VERSION, _VERSION)
        self._intercept(last_offset, now_ms)
        _put_field(head, _SPAN, span)
        _put_field(head, _APPEND_TIME, now_ms)
        _put_field(head, _FLAGS, message.flags)
        if message.inflated_size > 4 * header.size:  # Up to there, the batch's size is a fair measure of the work.
            _put_field(head, _INFLATED_SIZE, message.inflated_size)
        _put_field(head, _BATCH_HEADER, HEADER_SIZE)
        _put_header(head, header, last_offset - header.last_offset_delta, leader_epoch)
        head.integer_at(size_at, head.size - size_at - 4, 4)
        return head.copy(0)


def _put_place(out: Writer, header: BatchHeader, base_offset: int, leader_epoch: int) -> None:
    """The fields of a batch header that its checksum leaves out."""
    out.integer(base_offset, 8)
    out.integer(header.size - LENGTH_COUNTS_FROM, 4)
    out.integer(leader_epoch, 4)
    out.integer(MAGIC, 1)
    out.integer(header.checksum, 4)


def _put_header(out: Writer, header: BatchHeader, base_offset: int, leader_epoch: int) -> None:
    _put_place(out, header, base_offset, leader_epoch)
    out.integer(header.attributes, 2)
    out.integer(header.last_offset_delta, 4)
    out.integer(header.base_timestamp, 8)
    out.integer(header.max_timestamp, 8)
    out.integer(header.producer_id, 8)
    out.integer(header.producer_epoch, 2)
    out.integer(header.base_sequence, 4)
    out.integer(header.record_count, 4)


class EntryScanner:
    """Steps through verified frames. Positions count from the start of the buffer.

    Raises MalformedError, or NewerFormatError for the entry of a later release.
    """

    def __init__(self, frames: memoryview) -> None:
        self.reader = Reader(frames)
        self.frame_start = 0
        self.payload_start = 0
        self.frame_end = 0
        self.first_offset = -1
        self.last_offset = -1
        self.publish_time = 0
        """When it was appended, by the broker's clock."""
        self.max_timestamp = -1
        self.is_pulsar = False
        self.flags = 0
        """Those of a `ValidMessage`."""
        self.header_start = 0
        self.batch_size = 0
        """Of `batch()`, or of what has to be inflated to make it, if that is several times as large."""

    def next_entry(self) -> bool:
        reader = self.reader
        self.frame_start = reader.position = self.frame_end
        if reader.position == reader.end:
            return False
        size = reader.uint32()
        reader.skip(4)
        self.frame_end = reader.position + size
        self._read_broker_metadata()
        if not self.is_pulsar:
            self._read_message_metadata()
            self.header_start, self.batch_size = reader.position, self.frame_end - reader.position
        self.payload_start = reader.position
        if (
            not 0 <= self.first_offset <= self.last_offset < _MAX_INT64
            or not self.payload_start <= self.frame_end <= reader.end
        ):
            raise MalformedError("an entry has no index, has impossible offsets, or runs past its frame")
        return True

    def next_payload(self) -> bool:
        """As `next_entry`, but it finds the payload alone, and stops at an entry of Pulsar's format."""
        reader = self.reader
        self.frame_start = reader.position = self.frame_end
        if reader.position == reader.end or reader.data[reader.position + _FIRST_FIELD_AT] > 127:
            return False
        self.frame_end = self.frame_start + 8 + reader.uint32()
        for _part in range(2):  # Each has a magic and a checksum before its size, in one order or the other.
            reader.position += 6
            reader.skip(reader.uint32())
        self.payload_start = reader.position
        return True

    def payload(self) -> memoryview:
        return self.reader.view[self.payload_start : self.frame_end]

    def header(self) -> BatchHeader:
        """That of `batch()`, with nothing inflated or converted. In Pulsar's format its checksum means nothing."""
        return read_header(self.reader.view[self.header_start : self.header_start + HEADER_SIZE])

    def batch(self) -> memoryview:
        """The entry as a Kafka batch. One of Pulsar's format is converted at each call, and is not compressed."""
        return batch_from_message(self.payload(), self.header(), self.flags) if self.is_pulsar else self.payload()

    def message(self) -> ValidMessage:
        """An entry of Pulsar's format, as it was appended. Nothing is inflated."""
        return stored_message(self.payload(), self.header(), self.flags)

    def _read_broker_metadata(self) -> None:
        reader = self.reader
        if reader.int16() != _BROKER_METADATA_MAGIC:
            raise MalformedError("an entry does not start with broker metadata")
        end = reader.uint32()
        end += reader.position
        self.last_offset = -1
        self.is_pulsar, self.flags = False, 0
        while reader.position < end:
            key = reader.uvarint()
            value = _field_value(reader, key)
            if key == _INDEX:
                self.last_offset = value
            elif key == _PULSAR_FORMAT_VERSION:
                if value > _VERSION:
                    check_version(value, _VERSION, "An entry")
                self._read_own_fields(end)
        if reader.position != end or (self.is_pulsar and reader.data[self.frame_start + _FIRST_FIELD_AT] < 128):
            raise MalformedError("an entry's broker metadata runs past its size, or does not start with its version")

    def _read_own_fields(self, end: int) -> None:
        reader = self.reader
        self.is_pulsar = True
        span = self.header_start = self.batch_size = 0
        while reader.position < end:
            key = reader.uvarint()
            start = reader.position
            value = _field_value(reader, key)
            if key == _INDEX:
                self.last_offset = value
            elif key == _SPAN:
                span = value
            elif key == _APPEND_TIME:
                self.publish_time = value
            elif key == _FLAGS:
                self.flags = value
            elif key == _BATCH_HEADER and reader.position == start + 1 + HEADER_SIZE:
                self.header_start = start + 1
            elif key == _INFLATED_SIZE:
                self.batch_size = min(value, _MAX_INT32)
        if reader.position != end or self.header_start == 0 or span <= 0:
            raise MalformedError("an entry of Pulsar's format lacks its span or its batch header")
        self.first_offset = self.last_offset - span + 1
        reader.position = self.header_start + _LENGTH_AT
        self.batch_size = max(self.batch_size, reader.int32() + LENGTH_COUNTS_FROM)
        reader.position = self.header_start + _MAX_TIMESTAMP_AT
        self.max_timestamp = max(reader.int64(), -1)
        reader.position = end

    def _read_message_metadata(self) -> None:
        reader = self.reader
        if reader.int16() != _CHECKSUM_MAGIC:
            raise MalformedError("an entry has no checksum")
        reader.skip(4)
        end = reader.uint32()
        end += reader.position
        self.first_offset = self.last_offset
        self.max_timestamp = -1
        while reader.position < end:
            key = reader.uvarint()
            value = _field_value(reader, key)
            if key == _PUBLISH_TIME:
                self.publish_time = value
            elif key == _NUM_MESSAGES_IN_BATCH:
                self.first_offset = self.last_offset - value + 1
            elif key == _EVENT_TIME:
                self.max_timestamp = value
        if reader.position != end:
            raise MalformedError("an entry's message metadata runs past its size")


def _field_value(reader: Reader, key: int) -> int:
    """Reads a varint field. Any other kind is passed over. A number of 2**63 or more reads as -1."""
    wire_type = key & 7
    if wire_type == 0:
        raw = reader.uvarlong()
        if raw >> 63:  # Not a conditional expression, which C would make unsigned.
            return -1
        return raw
    if wire_type not in (1, 2, 5):
        raise MalformedError(f"entry metadata has a field of wire type {wire_type}")
    reader.skip(reader.uvarint() if wire_type == 2 else 8 if wire_type == 1 else 4)
    return 0


def select_entries(
    frames: memoryview, expected: int, offset: int, end_offset: int, max_bytes: int, one: bool
) -> tuple[int, int, int]:
    """Picks the entries from the one that holds `offset`, up to `max_bytes`, or just `one` if it is larger.

    An entry counts with its payload or its Kafka batch, whichever is larger, so limits hold after conversion too.
    Returns where they start and end in `frames`, and the offset that follows them. `expected` is the offset at which
    the frames should begin; from there on, each entry must follow the one before.
    """
    entries = EntryScanner(frames)
    start = end = size = 0
    while entries.next_entry():
        if entries.first_offset != expected:
            raise MalformedError(f"an entry starts at offset {entries.first_offset}, where {expected} belongs")
        if entries.first_offset >= end_offset:
            break
        if entries.last_offset < offset:
            start = entries.frame_end
        else:
            size += max(entries.frame_end - entries.payload_start, entries.batch_size)
            if size > max_bytes and not (one and start == end):
                break
        end = entries.frame_end
        expected = entries.last_offset + 1
    return start, end, expected


def payloads(frames: memoryview) -> list[memoryview]:
    """Each entry as a Kafka batch."""
    entries = EntryScanner(frames)
    found = []
    while entries.next_entry():
        found.append(entries.batch())
    return found


def gather_payloads(frames: memoryview, gathered: list[memoryview]) -> int:
    """Adds the batches that need no conversion, moving small ones together, and returns where the rest starts.

    It may overwrite `frames` up to there.
    """
    if frames.readonly:
        frames = memoryview(bytearray(frames))
    entries = EntryScanner(frames)
    target = frames
    start = end = 0
    while entries.next_payload():
        size = entries.frame_end - entries.payload_start
        if size < _GATHER_BELOW and start < end:
            move_bytes(target, end, entries.payload_start, size)
            end += size
        else:
            if start < end:
                gathered.append(frames[start:end])
            start, end = entries.payload_start, entries.frame_end
    if start < end:
        gathered.append(frames[start:end])
    return entries.frame_end
