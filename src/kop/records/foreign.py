"""Batches that another cluster has served. They are trusted no more than a client's, but may have been compacted."""

from collections.abc import Iterator
from typing import NamedTuple

from crc32c import crc32c

from kop.errors import KopError, MalformedError
from kop.records.batch import (
    CHECKSUMMED_FROM,
    CONTROL,
    HEADER_SIZE,
    LENGTH_COUNTS_FROM,
    LOG_APPEND_TIME,
    MAGIC,
    MAGIC_AT,
    MAX_STORED_INFLATED_SIZE,
    TRANSACTIONAL,
    BatchHeader,
    RecordScanner,
    assemble_batch,
    read_header,
    write_header,
)
from kop.records.markers import Marker, build_marker, read_marker
from kop.records.objects import iter_records
from kop.records.survey import skim_usual_records

FIRST_IMPORTED_PRODUCER_ID = 2**48
"""A cluster counts its own producers from 0, and never gets this far."""

MAX_OFFSET = 2**62
_SMALLEST_RECORD = 7
_MARKER_KEYS = (b"\0\0\0\0", b"\0\0\0\1")
_MARKER_VALUE_SIZE = 6


class ForeignBatch(NamedTuple):
    header: BatchHeader
    batch: memoryview | None
    """None if it holds nothing that a reader needs, and only stands for its offsets."""
    marker: Marker | None = None

    @property
    def end_offset(self) -> int:
        return self.header.base_offset + self.header.last_offset_delta + 1


def imported_producer_id(producer_id: int) -> int:
    """A shift, so that ids stay apart through any chain of links."""
    return FIRST_IMPORTED_PRODUCER_ID + producer_id % (2**63 - FIRST_IMPORTED_PRODUCER_ID)


def import_batches(records: bytes | memoryview, max_inflated_size: int) -> list[ForeignBatch]:
    """Takes the records field of one partition in a Fetch response, and gives its batches ids of imported producers.

    Raises MalformedError or BatchTooLargeError if the first batch is invalid. A later one ends the list, so that all
    before it can be kept.
    """
    batches: list[ForeignBatch] = []
    try:
        for batch in _split(memoryview(bytearray(records))):
            each = _imported(batch, max_inflated_size)
            if batches and each.header.base_offset < batches[-1].end_offset:
                raise MalformedError("its offsets do not rise")
            batches.append(each)
    except KopError:
        if not batches:
            raise
    return batches


def cut_before(whole: ForeignBatch, offset: int) -> ForeignBatch:
    """What a batch holds from an offset within it on, for a log that starts there."""
    assert whole.batch is not None
    header, cut = read_header(whole.batch), offset - whole.header.base_offset
    scanner = RecordScanner(whole.batch, whole.header, MAX_STORED_INFLATED_SIZE)
    header.base_offset, header.last_offset_delta, header.record_count = offset, header.last_offset_delta - cut, 0
    kept = bytearray()
    while scanner.next_record():
        if scanner.offset_delta >= cut:
            scanner.copy_record(kept, scanner.timestamp_delta, scanner.offset_delta - cut)
            header.record_count += 1
    return ForeignBatch(header, assemble_batch(header, kept) if kept else None)


def first_difference(own: memoryview, others: list[ForeignBatch]) -> int | None:
    """The first offset at which both have a record, but not the same. An abort may have taken any marker's place."""
    if read_header(own).has(CONTROL) and not read_marker(own).commit:
        others = [other for other in others if other.marker is None]
    held = {record.offset: record for record in iter_records(own)}
    for other in others:
        for record in () if other.batch is None else iter_records(other.batch):
            if held.get(record.offset, record) != record:
                return record.offset
    return None


def _split(data: memoryview) -> Iterator[memoryview]:
    """Kafka may cut the last batch short."""
    while len(data) > MAGIC_AT:
        size = LENGTH_COUNTS_FROM + int.from_bytes(data[8:LENGTH_COUNTS_FROM], signed=True)
        if data[MAGIC_AT] != MAGIC:
            raise MalformedError(f"it has message format {data[MAGIC_AT]}, and only format 2 can be copied")
        if size < HEADER_SIZE:
            raise MalformedError(f"a batch cannot have {size} bytes")
        if size > len(data):
            return
        yield data[:size]
        data = data[size:]


def _imported(batch: memoryview, max_inflated_size: int) -> ForeignBatch:
    header = read_header(batch)
    if crc32c(batch[CHECKSUMMED_FROM:]) != header.checksum:
        raise MalformedError("it fails its checksum")
    if not (0 <= header.base_offset < MAX_OFFSET and header.last_offset_delta >= 0 and header.record_count >= 0):
        raise MalformedError("its offsets or its count are out of range")
    if header.has(TRANSACTIONAL) and header.producer_id < 0:
        raise MalformedError("it is transactional, and has no producer")
    if header.record_count == 0:
        return ForeignBatch(header, None)
    # Pulsar's format takes room for each offset, with a record or not. No producer could have sent a wider batch.
    if header.last_offset_delta > max_inflated_size // _SMALLEST_RECORD:
        raise MalformedError("it spans more offsets than maxInflatedBatchSize has room for")
    latest = _latest_timestamp(RecordScanner(batch, header, max_inflated_size))
    if header.producer_id >= 0 or latest > header.max_timestamp:
        if header.producer_id >= 0:
            header.producer_id = imported_producer_id(header.producer_id)
        header.max_timestamp = max(header.max_timestamp, latest)
        write_header(batch, header)
    return _control(batch, header) if header.has(CONTROL) else ForeignBatch(header, batch)


def _latest_timestamp(records: RecordScanner) -> int:
    header = records.header
    if header.record_count == header.last_offset_delta + 1 and (survey := skim_usual_records(records)) is not None:
        return header.max_timestamp if header.has(LOG_APPEND_TIME) else survey.latest
    previous = latest = -1
    while records.next_record():
        if not previous < records.offset_delta <= header.last_offset_delta:
            raise MalformedError("its records' offsets do not rise within its span")
        previous, latest = records.offset_delta, max(latest, records.timestamp)
    return latest


def _control(batch: memoryview, header: BatchHeader) -> ForeignBatch:
    """Control records other than markers are a broker's notes to itself."""
    record = next(iter_records(batch))
    if not header.has(TRANSACTIONAL) or record.key not in _MARKER_KEYS:
        return ForeignBatch(header, None)
    if header.last_offset_delta:
        raise MalformedError("a marker spans several offsets")
    if len(record.value or b"") != _MARKER_VALUE_SIZE:
        marker = Marker(header.producer_id, header.producer_epoch, record.key == _MARKER_KEYS[1], 0)
        return marker_at(marker, header.base_offset, record.timestamp)
    return ForeignBatch(header, batch, read_marker(batch))


def marker_at(marker: Marker, offset: int, timestamp: int) -> ForeignBatch:
    built = build_marker(marker, timestamp)
    built.header.base_offset = offset
    return ForeignBatch(built.header, built.batch, marker)
