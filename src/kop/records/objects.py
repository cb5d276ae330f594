"""Records as Python objects, for the broker's own topics and for plugins. Client traffic never takes this path."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kop.records.batch import MAX_STORED_INFLATED_SIZE, BatchHeader, RecordScanner, assemble_batch, read_header
from kop.records.reader import put_varint
from kop.records.validation import ValidBatch


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    timestamp: int = -1
    headers: tuple[tuple[bytes, bytes | None], ...] = ()
    offset: int = -1
    """Set on records that were read. A log gives new records their offsets."""


def build_batch(records: Sequence[Record], attributes: int = 0, producer: tuple[int, int] = (-1, -1)) -> ValidBatch:
    """Makes one batch, which a log stores whole or not at all. `producer` is an id and an epoch; it has no sequence."""
    if not records:
        raise ValueError("A batch needs at least one record.")
    header = BatchHeader()
    header.attributes = attributes
    header.producer_id, header.producer_epoch = producer
    header.record_count = len(records)
    header.last_offset_delta = len(records) - 1
    header.base_timestamp = header.max_timestamp = records[0].timestamp
    encoded = bytearray()
    for offset_delta, (key, value, timestamp, headers, _) in enumerate(records):
        header.max_timestamp = max(header.max_timestamp, timestamp)
        body = bytearray(b"\0")
        put_varint(body, timestamp - header.base_timestamp)
        put_varint(body, offset_delta)
        _put_field(body, key)
        _put_field(body, value)
        put_varint(body, len(headers))
        for header_key, header_value in headers:
            _put_field(body, header_key)
            _put_field(body, header_value)
        put_varint(encoded, len(body))
        encoded += body
    return ValidBatch(assemble_batch(header, encoded), header, len(encoded))


def iter_records(batch: memoryview) -> Iterator[Record]:
    """Yields the records of one stored batch."""
    header = read_header(batch)
    scanner = RecordScanner(batch, header, MAX_STORED_INFLATED_SIZE)
    while scanner.next_record():
        key, value = _pair(scanner)
        headers = []
        while scanner.next_header():
            header_key, header_value = _pair(scanner)
            headers.append((header_key or b"", header_value))
        yield Record(key, value, scanner.timestamp, tuple(headers), header.base_offset + scanner.offset_delta)


def _put_field(out: bytearray, field: bytes | None) -> None:
    put_varint(out, -1 if field is None else len(field))
    out += field or b""


def _pair(scanner: RecordScanner) -> tuple[bytes | None, bytes | None]:
    return _field(scanner, scanner.key_start, scanner.key_size), _field(
        scanner, scanner.value_start, scanner.value_size
    )


def _field(scanner: RecordScanner, start: int, size: int) -> bytes | None:
    return None if size < 0 else bytes(scanner.reader.view[start : start + size])
