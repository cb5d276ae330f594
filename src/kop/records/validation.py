"""Checks a client's batch as Kafka does, and mends what Kafka mends."""

from crc32c import crc32c

from kop.errors import (
    BatchTooLargeError,
    CorruptBatchError,
    InvalidBatchError,
    InvalidTimestampError,
    MalformedError,
)
from kop.records.batch import (
    CHECKSUMMED_FROM,
    CONTROL,
    HEADER_SIZE,
    LENGTH_COUNTS_FROM,
    LOG_APPEND_TIME,
    MAGIC,
    MAGIC_AT,
    BatchHeader,
    RecordScanner,
    assemble_batch,
    take_header,
    write_header,
)
from kop.records.reader import Reader, put_varint

MAX_TIMESTAMP_LEAD_MS = 3_600_000  # Kafka's default for message.timestamp.after.max.ms.
_SMALLEST_MESSAGE = 14  # Of format 0. Kafka calls any shorter length corrupt.


class ValidBatch:
    """A writable batch that a log may store, and its header."""

    def __init__(self, batch: memoryview, header: BatchHeader, inflated_size: int) -> None:
        self.batch = batch
        self.header = header
        self.inflated_size = inflated_size


def validate_batch(data: memoryview, max_size: int, inflate_limit: int, now_ms: int) -> ValidBatch:
    """Takes the records field of one partition in a Produce request. It may write to `data`."""
    reader = Reader(data)
    batch = _only_batch(reader)
    reader.position = 0
    header = take_header(reader)
    if header.base_offset != 0:
        raise InvalidBatchError(f"A batch from a client must have base offset 0, not {header.base_offset}.")
    if header.size > max_size:
        raise BatchTooLargeError(f"The batch has {header.size} bytes, more than the limit of {max_size}.")
    if crc32c(batch[CHECKSUMMED_FROM:]) != header.checksum:
        raise CorruptBatchError("The batch fails its checksum.")
    _check_header(header)
    try:
        return _check_records(batch, header, inflate_limit, now_ms)
    except MalformedError as error:
        raise InvalidBatchError(f"The batch is invalid: {error}.") from error


def _only_batch(reader: Reader) -> memoryview:
    data = reader.view
    size = _whole_batch_size(reader)
    if size == 0:
        raise InvalidBatchError("The request holds no whole batch for this partition.")
    if data[MAGIC_AT] != MAGIC:
        raise InvalidBatchError("Only message format 2 is accepted.")
    if size < HEADER_SIZE:
        raise InvalidBatchError(f"The batch has {size} bytes, fewer than its header needs.")
    if size == len(data):
        return data
    if _whole_batch_size(Reader(data[size:])):
        raise InvalidBatchError("A request may hold only one batch for each partition.")
    return data[:size]  # Kafka drops bytes that do not amount to a batch.


def _whole_batch_size(reader: Reader) -> int:
    data = reader.view
    if reader.end < LENGTH_COUNTS_FROM:
        return 0
    reader.skip(8)
    length = reader.int32()
    if length < _SMALLEST_MESSAGE:
        raise CorruptBatchError(f"A batch cannot have a length of {length}.")
    if reader.end > MAGIC_AT and data[MAGIC_AT] > MAGIC:
        raise CorruptBatchError(f"There is no message format {data[MAGIC_AT]}.")
    return reader.position + length if length <= reader.end - reader.position else 0


def _check_header(header: BatchHeader) -> None:
    if header.record_count <= 0 or header.last_offset_delta + 1 != header.record_count:
        raise InvalidBatchError(
            f"The batch claims {header.record_count} records and a last offset delta of {header.last_offset_delta}."
        )
    if header.attributes & CONTROL:
        raise InvalidBatchError("Clients may not write control batches.")
    if header.producer_id >= 0 and header.base_sequence < 0:
        raise InvalidBatchError(f"Producer {header.producer_id} sent the negative sequence {header.base_sequence}.")


def _check_records(batch: memoryview, header: BatchHeader, inflate_limit: int, now_ms: int) -> ValidBatch:
    claimed_attributes = header.attributes
    header.attributes &= ~LOG_APPEND_TIME  # The topic decides which kind of time its records have.
    records = RecordScanner(batch, header, inflate_limit)
    max_timestamp = -1
    count = 0
    numbered = True
    while records.next_record():
        max_timestamp = max(max_timestamp, records.timestamp)
        numbered = numbered and records.offset_delta == count
        count += 1
    if max_timestamp > now_ms + MAX_TIMESTAMP_LEAD_MS:
        raise InvalidTimestampError(f"The timestamp {max_timestamp} is more than an hour ahead of the broker's clock.")
    mended = header.max_timestamp != max_timestamp or header.attributes != claimed_attributes
    header.max_timestamp = max_timestamp
    if not numbered:
        batch = assemble_batch(header, _renumbered(RecordScanner(batch, header, inflate_limit)))
    elif mended:
        write_header(batch, header)
    return ValidBatch(batch, header, records.records_end)


def _renumbered(records: RecordScanner) -> bytearray:
    """Some old clients leave every offset delta at 0. Stored like that, one offset would name several records."""
    out = bytearray()
    count = 0
    while records.next_record():
        head = bytearray(1)
        put_varint(head, records.timestamp_delta)
        put_varint(head, count)
        put_varint(out, len(head) + records.record_end - records.body_start)
        out += head
        out += records.reader.view[records.body_start : records.record_end]
        count += 1
    return out
