"""Checks a client's batch as Kafka does, and mends what Kafka mends."""

from typing import TYPE_CHECKING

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
    CODEC_MASK,
    CONTROL,
    HEADER_SIZE,
    LENGTH_COUNTS_FROM,
    LOG_APPEND_TIME,
    MAGIC,
    MAGIC_AT,
    BatchHeader,
    RecordScanner,
    assemble_batch,
    scanner_of,
    take_header,
    write_header,
)
from kop.records.codecs import decompress
from kop.records.reader import Reader
from kop.records.rules import BatchRules
from kop.records.survey import survey_records

if TYPE_CHECKING:
    from kop.records.pulsar.message import ValidMessage

_MAX_NAMED_FAULTS = 10_000
_MAX_RENUMBERED_RECORDS = 100_000
_SMALLEST_MESSAGE = 14  # Of format 0. Kafka calls any shorter length corrupt.


class ValidBatch:
    """A batch that a log may store, and its header."""

    def __init__(self, batch: memoryview, header: BatchHeader, inflated_size: int) -> None:
        self._buffer, self._start = batch, 0
        self.header = header
        self.inflated_size = inflated_size
        self.checksummed = batch[CHECKSUMMED_FROM:]
        """All that `header.checksum` covers. The header has the rest."""
        self.converted: ValidMessage | None = None
        """In Pulsar's format, if a thread has made that ahead of the append."""

    @property
    def batch(self) -> memoryview:
        return self._buffer[self._start : self._start + self.header.size]


def validate_batch(data: memoryview, rules: BatchRules, now_ms: int) -> ValidBatch:
    """Takes the records field of one partition in a Produce request. It may write to `data`.

    Raises CorruptBatchError, BatchTooLargeError, InvalidBatchError or InvalidTimestampError.
    """
    return validate_part(Reader(data), rules, now_ms, rules.max_inflated_size)


def validate_part(reader: Reader, rules: BatchRules, now_ms: int, inflate_limit: int) -> ValidBatch:
    """As `validate_batch`, for the bytes from the reader's position to its end. It moves both."""
    start = reader.position
    reader.end = _end_of_only_batch(reader)
    reader.position = start
    header = take_header(reader)
    if header.base_offset != 0:
        raise InvalidBatchError(f"A batch from a client must have base offset 0, not {header.base_offset}.")
    _check_size(header, rules)
    valid = ValidBatch.__new__(ValidBatch)
    valid._buffer, valid._start, valid.header, valid.converted = reader.view, start, header, None
    valid.checksummed = reader.view[start + CHECKSUMMED_FROM : reader.end]
    checksum = crc32c(valid.checksummed)
    if checksum != header.checksum:
        raise CorruptBatchError("The batch fails its checksum.")
    _check_header(header)
    try:
        if header.codec():
            reader = Reader(decompress(header.codec(), reader.take(reader.end - reader.position), inflate_limit))
        return _check_records(valid, reader, rules, now_ms)
    except MalformedError as error:
        raise InvalidBatchError(f"The batch is invalid: {error}.") from error


def _end_of_only_batch(reader: Reader) -> int:
    start = reader.position
    size = _whole_batch_size(reader)
    if size == 0:
        raise InvalidBatchError("The request holds no whole batch for this partition.")
    if reader.data[start + MAGIC_AT] != MAGIC:
        raise InvalidBatchError("Only message format 2 is accepted.")
    if size < HEADER_SIZE:
        raise InvalidBatchError(f"The batch has {size} bytes, fewer than its header needs.")
    reader.position = start + size
    if _whole_batch_size(reader):
        raise InvalidBatchError("A request may hold only one batch for each partition.")
    return start + size  # Kafka drops bytes that do not amount to a batch.


def _whole_batch_size(reader: Reader) -> int:
    start = reader.position
    if reader.end - start < LENGTH_COUNTS_FROM:
        return 0
    reader.skip(8)
    length = reader.int32()
    if length < _SMALLEST_MESSAGE:
        raise CorruptBatchError(f"A batch cannot have a length of {length}.")
    if reader.end - start > MAGIC_AT and reader.data[start + MAGIC_AT] > MAGIC:
        raise CorruptBatchError(f"There is no message format {reader.data[start + MAGIC_AT]}.")
    return LENGTH_COUNTS_FROM + length if length <= reader.end - reader.position else 0


def _check_header(header: BatchHeader) -> None:
    if header.record_count <= 0 or header.last_offset_delta + 1 != header.record_count:
        raise InvalidBatchError(
            f"The batch claims {header.record_count} records and a last offset delta of {header.last_offset_delta}."
        )
    if header.has(CONTROL):
        raise InvalidBatchError("Clients may not write control batches.")
    if header.producer_id >= 0 and header.base_sequence < 0:
        raise InvalidBatchError(f"Producer {header.producer_id} sent the negative sequence {header.base_sequence}.")


def _check_size(header: BatchHeader, rules: BatchRules) -> None:
    max_size = rules.max_size
    if header.size > max_size:
        raise BatchTooLargeError(f"The batch has {header.size} bytes, more than the limit of {max_size}.")


def _check_records(valid: ValidBatch, records: Reader, rules: BatchRules, now_ms: int) -> ValidBatch:
    header, start, end = valid.header, records.position, records.end
    valid.inflated_size = end - start
    claimed_attributes = header.attributes
    header.attributes &= ~LOG_APPEND_TIME  # The topic decides which kind of time its records have.
    survey = survey_records(scanner_of(records, header))
    records.position, records.end = start, end
    earliest, latest = min(survey.earliest, now_ms), survey.latest
    if (not survey.keyed and rules.requires_keys) or not (
        _is_timely(earliest, rules, now_ms) and (latest == earliest or _is_timely(latest, rules, now_ms))
    ):
        _refuse_records(scanner_of(records, header), rules, now_ms)
    if rules.log_append_time:
        header.attributes |= LOG_APPEND_TIME
        latest = now_ms
    mended = header.max_timestamp != latest or header.attributes != claimed_attributes
    header.max_timestamp = latest
    if not survey.numbered:
        return _rebuilt(header, _renumbered(scanner_of(records, header)), rules)
    if rules.codec is not None and rules.codec != header.codec():
        return _rebuilt(header, bytearray(records.view[start:end]), rules)
    if mended:
        write_header(valid.batch, header)
    return valid


def _is_timely(timestamp: int, rules: BatchRules, now_ms: int) -> bool:
    if timestamp > now_ms:
        allowed_ms = rules.max_timestamp_lead_ms
        return timestamp - now_ms <= allowed_ms or rules.log_append_time
    allowed_ms = rules.max_timestamp_lag_ms
    return timestamp == -1 or timestamp >= now_ms - allowed_ms or rules.log_append_time


def _refuse_records(records: RecordScanner, rules: BatchRules, now_ms: int) -> None:
    """Names the records at fault, so that a client can tell them from the rest of their batch (KIP-467)."""
    faults: list[tuple[int, str]] = []
    untimely = None
    index = 0
    while records.next_record():
        fault = None
        if records.key_size < 0 and rules.requires_keys:
            fault = "A compacted topic takes no record without a key."
        elif not _is_timely(records.timestamp, rules, now_ms):
            fault = untimely = "A timestamp is further from the broker's clock than the topic allows."
        if fault is not None and len(faults) < _MAX_NAMED_FAULTS:
            faults.append((index, fault))
        index += 1
    raise InvalidTimestampError(untimely, faults) if untimely else InvalidBatchError(faults[0][1], faults)


def _renumbered(records: RecordScanner) -> bytearray:
    """Some old clients leave every offset delta at 0. Stored like that, one offset would name several records."""
    if records.header.record_count > _MAX_RENUMBERED_RECORDS:
        raise MalformedError("its offset deltas do not count up from 0, and it has too many records to renumber")
    out = bytearray()
    count = 0
    while records.next_record():
        records.copy_record(out, records.timestamp_delta, count)
        count += 1
    return out


def _rebuilt(header: BatchHeader, records: bytearray, rules: BatchRules) -> ValidBatch:
    if rules.codec is not None:
        header.attributes = header.attributes & ~CODEC_MASK | rules.codec
    batch = assemble_batch(header, records)
    _check_size(header, rules)
    return ValidBatch(batch, header, len(records))
