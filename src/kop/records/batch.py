# cython: wraparound=False, initializedcheck=False
"""Kafka's record batch (magic 2): its header, and a walk over its records that makes no object for each."""

from struct import Struct

from crc32c import crc32c

from kop.errors import MalformedError
from kop.records.codecs import compress, decompress
from kop.records.reader import Reader, put_varint
from kop.records.threads import let_other_threads_run

HEADER_SIZE = 61
MAGIC = 2
MAGIC_AT = 16
CHECKSUMMED_FROM = 21
LENGTH_COUNTS_FROM = 12

CODEC_MASK = 0x07
LOG_APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20
DELETE_HORIZON = 0x40  # The base timestamp is when compaction may drop the batch's tombstones, or its marker.

# A stored batch was checked against the limit of its day, which may have been higher than today's.
MAX_STORED_INFLATED_SIZE = 2**31 - 1

_HEADER = Struct(">qiibIhiqqqhii")
_place = Struct(">qii").pack_into
_CHECKSUM = Struct(">I")
_MAX_INT64 = 2**63 - 1
_MAGIC, _LENGTH_COUNTS_FROM = MAGIC, LENGTH_COUNTS_FROM  # A constant that others import cannot be a C integer.


class BatchHeader:
    def __init__(self) -> None:
        self.base_offset = 0
        self.size = HEADER_SIZE
        self.leader_epoch = -1
        self.checksum = 0
        self.attributes = 0
        self.last_offset_delta = -1
        self.base_timestamp = -1
        self.max_timestamp = -1
        self.producer_id = -1
        self.producer_epoch = -1
        self.base_sequence = -1
        self.record_count = 0

    def codec(self) -> int:
        return self.attributes & 7

    def has(self, flag: int) -> bool:
        return self.attributes & flag != 0


def read_header(batch: memoryview) -> BatchHeader:
    return take_header(Reader(batch))


def take_header(reader: Reader) -> BatchHeader:
    header = BatchHeader.__new__(BatchHeader)
    header.base_offset = reader.int64()
    header.size = reader.int32() + _LENGTH_COUNTS_FROM
    header.leader_epoch = reader.int32()
    if reader.int8() != _MAGIC:
        raise MalformedError("the batch is not of message format 2")
    header.checksum = reader.uint32()
    header.attributes = reader.int16()
    header.last_offset_delta = reader.int32()
    header.base_timestamp = reader.int64()
    header.max_timestamp = reader.int64()
    header.producer_id = reader.int64()
    header.producer_epoch = reader.int16()
    header.base_sequence = reader.int32()
    header.record_count = reader.int32()
    return header


def write_header(batch: memoryview, header: BatchHeader) -> None:
    """Writes the header over the start of the batch, with the size and checksum that the batch now has."""
    header.size = len(batch)
    _HEADER.pack_into(
        batch,
        0,
        header.base_offset,
        header.size - LENGTH_COUNTS_FROM,
        header.leader_epoch,
        MAGIC,
        0,
        header.attributes,
        header.last_offset_delta,
        header.base_timestamp,
        header.max_timestamp,
        header.producer_id,
        header.producer_epoch,
        header.base_sequence,
        header.record_count,
    )
    header.checksum = crc32c(batch[CHECKSUMMED_FROM:])
    _CHECKSUM.pack_into(batch, MAGIC_AT + 1, header.checksum)


def assemble_batch(header: BatchHeader, records: bytearray) -> memoryview:
    """Makes a batch of encoded records, compressed as the header says."""
    batch = memoryview(bytearray(HEADER_SIZE) + compress(header.codec(), records))
    write_header(batch, header)
    return batch


def place_batch(batch: memoryview, base_offset: int, leader_epoch: int) -> None:
    """Gives a batch its place in a log. The checksum covers neither field."""
    _place(batch, 0, base_offset, len(batch) - LENGTH_COUNTS_FROM, leader_epoch)


class RecordScanner:
    """Steps through a batch's records, checking every length. Positions are in `reader.view`; size -1 is null."""

    def __init__(
        self, batch: memoryview, header: BatchHeader, inflate_limit: int, reader: Reader | None = None
    ) -> None:
        if header.codec():
            self.reader = Reader(decompress(header.codec(), batch[HEADER_SIZE:], inflate_limit))
        else:
            self.reader = Reader(batch) if reader is None else reader  # Making a reader costs more than a record.
            self.reader.position, self.reader.end = 0, len(batch)
            self.reader.skip(HEADER_SIZE)
        self._start(self.reader, header)

    def _start(self, reader: Reader, header: BatchHeader) -> None:
        self.header = header
        self.reader = reader
        self.log_append_time = header.has(LOG_APPEND_TIME)
        self.remaining = header.record_count
        self.record_end = self.reader.position
        self.records_end = self.reader.end
        self.offset_delta = 0
        self.timestamp_delta = 0
        self.timestamp = -1
        self.body_start = 0
        self.key_start = 0
        self.key_size = -1
        self.value_start = 0
        self.value_size = -1
        self.headers_left = 0

    def next_record(self) -> bool:
        """Moves to the next record, passing over any headers of this one that were not asked for."""
        reader = self.reader
        while self.headers_left:
            self.next_header()
        if reader.position != self.record_end:
            raise MalformedError("a record's fields do not fill its length")
        reader.end = self.records_end
        if self.remaining <= 0:
            if reader.position != reader.end:
                raise MalformedError("bytes follow the batch's last record")
            return False
        self.remaining -= 1
        if self.remaining & 0xFFF == 0xFFF:
            let_other_threads_run()
        size = _varint(reader)
        if not 0 < size <= reader.end - reader.position:
            raise MalformedError(f"a record cannot have {size} bytes")
        self.record_end = reader.end = reader.position + size
        reader.position += 1  # Record attributes, which have no use.
        self._read_timestamp()
        self.offset_delta = _varint(reader)
        self.body_start = reader.position
        self._read_pair()
        self.headers_left = _varint(reader)
        if self.headers_left < 0:
            raise MalformedError("a record has a negative number of headers")
        return True

    def next_header(self) -> bool:
        """Points the key and value fields at the record's next header."""
        if self.headers_left == 0:
            return False
        self.headers_left -= 1
        self._read_pair()
        if self.key_size < 0:
            raise MalformedError("a record header has no key")
        return True

    def copy_record(self, out: bytearray, timestamp_delta: int, offset_delta: int) -> None:
        """Adds this record to the records of another batch."""
        head = bytearray(1)
        put_varint(head, timestamp_delta)
        put_varint(head, offset_delta)
        put_varint(out, len(head) + self.record_end - self.body_start)
        out += head
        out += self.reader.view[self.body_start : self.record_end]

    def _read_timestamp(self) -> None:
        base = self.header.base_timestamp
        delta = self.timestamp_delta = _varint(self.reader) if _is_short(self.reader) else self.reader.varlong()
        if (delta > 0 and base > _MAX_INT64 - delta) or (delta < 0 and base < -_MAX_INT64 - 1 - delta):
            raise MalformedError("a record's timestamp does not fit 64 bits")
        self.timestamp = self.header.max_timestamp if self.log_append_time else base + delta

    def _read_pair(self) -> None:
        reader = self.reader
        self.key_size = max(_varint(reader), -1)
        self.key_start = _skip(reader, self.key_size)
        self.value_size = max(_varint(reader), -1)
        self.value_start = _skip(reader, self.value_size)


def scanner_of(records: Reader, header: BatchHeader) -> RecordScanner:
    """For records that are inflated already, and fill the reader from its position to its end."""
    scanner = RecordScanner.__new__(RecordScanner)
    scanner._start(records, header)
    return scanner


# The usual cases of Reader's methods, here so that the C compiler can inline them into the loop over records.


def _is_short(reader: Reader) -> bool:
    at = reader.position
    return at + 1 < reader.end and (reader.data[at] < 128 or reader.data[at + 1] < 128)


def _varint(reader: Reader) -> int:
    at = reader.position
    if at < reader.end and reader.data[at] < 128:
        value = reader.data[at]
        reader.position = at + 1
    elif at + 1 < reader.end and reader.data[at + 1] < 128:
        value = reader.data[at] - 128 + reader.data[at + 1] * 128
        reader.position = at + 2
    else:
        return reader.varint()
    return (value >> 1) ^ -(value & 1)


def _skip(reader: Reader, size: int) -> int:
    at = reader.position
    if size > reader.end - at:
        return reader.skip(size)
    reader.position = at + max(size, 0)
    return at


def find_record(batch: memoryview, timestamp: int, from_offset: int) -> tuple[int, int] | None:
    """Returns the offset and timestamp of the first record from `from_offset` on that is at least as late."""
    header = read_header(batch)
    records = RecordScanner(batch, header, MAX_STORED_INFLATED_SIZE)
    while records.next_record():
        if records.timestamp >= timestamp and header.base_offset + records.offset_delta >= from_offset:
            return header.base_offset + records.offset_delta, records.timestamp
    return None
