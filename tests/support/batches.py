"""Builds record batches, valid or not, and takes fetched ones apart. It shares no code with the broker."""

import gzip
import struct
import time
from dataclasses import dataclass

import lz4.frame
import snappy
import zstandard
from crc32c import crc32c
from kafka.codec import snappy_encode
from kafka.record import MemoryRecords

LOG_APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20
DELETE_HORIZON = 0x40

# Name: the codec's number in a batch's attributes, and its compressor.
CODECS = {
    "none": (0, bytes),
    "gzip": (1, gzip.compress),
    "snappy": (2, snappy.compress),
    "xerial-snappy": (2, snappy_encode),
    "lz4": (3, lambda data: lz4.frame.compress(data, block_linked=False)),
    "zstd": (4, zstandard.compress),
}

_PREFIX = struct.Struct(">qiibI")
_CHECKSUMMED_HEADER = struct.Struct(">hiqqqhii")
_BEFORE_LENGTH_COUNTS = 12


@dataclass(frozen=True)
class Record:
    """The fields that default to None and are not bytes take the value that a correct client would give them."""

    value: bytes | None = b"value"
    key: bytes | None = None
    headers: tuple[tuple[bytes | None, bytes | None], ...] = ()
    timestamp: int | None = None
    offset_delta: int | None = None


@dataclass(frozen=True)
class FetchedRecord:
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[bytes, bytes | None], ...]


@dataclass(frozen=True)
class FetchedBatch:
    base_offset: int
    leader_epoch: int
    attributes: int
    max_timestamp: int
    producer: tuple[int, int, int]
    records: list[FetchedRecord]


def now_ms():
    return time.time_ns() // 1_000_000


def varint(number):
    zigzag = (number << 1) ^ (number >> 63)
    out = bytearray()
    while zigzag > 0x7F:
        out.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    return bytes([*out, zigzag])


def sized(data):
    return varint(-1) if data is None else varint(len(data)) + data


def record_body(record, offset_delta=0, timestamp_delta=0):
    """A record without the length that precedes it."""
    headers = b"".join(sized(key) + sized(value) for key, value in record.headers)
    fields = sized(record.key) + sized(record.value) + varint(len(record.headers)) + headers
    return b"\0" + varint(timestamp_delta) + varint(offset_delta) + fields


def batch(*records, codec="none", **header):
    """A batch of `Record`s or bare values. Keywords are those of `wrap`, and replace what would be correct."""
    records = [record if isinstance(record, Record) else Record(record) for record in records or [Record()]]
    now = now_ms()
    timestamps = [now if record.timestamp is None else record.timestamp for record in records]
    encoded = b"".join(
        sized(record_body(record, index if record.offset_delta is None else record.offset_delta, at - timestamps[0]))
        for index, (record, at) in enumerate(zip(records, timestamps, strict=True))
    )
    correct = {"count": len(records), "base_timestamp": timestamps[0], "max_timestamp": max(timestamps)}
    return wrap(compress(encoded, codec), codec=codec, **{**correct, **header})


def compress(data, codec):
    return CODECS[codec][1](data)


def wrap(
    payload,
    *,
    codec="none",
    count=1,
    last_offset_delta=None,
    base_offset=0,
    leader_epoch=-1,
    magic=2,
    flags=0,
    base_timestamp=0,
    max_timestamp=0,
    producer=(-1, -1, -1),
):
    """Puts a header with a good checksum before any bytes. `producer` is the id, epoch and first sequence."""
    last_offset_delta = count - 1 if last_offset_delta is None else last_offset_delta
    attributes = CODECS[codec][0] | flags
    checksummed = (
        _CHECKSUMMED_HEADER.pack(attributes, last_offset_delta, base_timestamp, max_timestamp, *producer, count)
        + payload
    )
    length = _PREFIX.size - _BEFORE_LENGTH_COUNTS + len(checksummed)
    return _PREFIX.pack(base_offset, length, leader_epoch, magic, crc32c(checksummed)) + checksummed


def read_batches(data):
    """The whole batches in fetched bytes, their checksums verified. Kafka may cut the last one short."""
    data = bytes(data or b"")
    batches = []
    start = 0
    while len(data) - start >= _PREFIX.size:
        base_offset, length, leader_epoch, magic, checksum = _PREFIX.unpack_from(data, start)
        end = start + _BEFORE_LENGTH_COUNTS + length
        if end > len(data):
            break
        assert (magic, checksum) == (2, crc32c(data[start + _PREFIX.size : end]))
        attributes, _, _, max_timestamp, *producer, _ = _CHECKSUMMED_HEADER.unpack_from(data, start + _PREFIX.size)
        records = [_fetched(record) for record in MemoryRecords(data[start:end]).next_batch()]
        batches.append(FetchedBatch(base_offset, leader_epoch, attributes, max_timestamp, tuple(producer), records))
        start = end
    return batches


def read_records(data):
    return [record for fetched in read_batches(data) for record in fetched.records]


def read_offsets(data):
    return [record.offset for record in read_records(data)]


def _fetched(record):
    headers = tuple((key.encode(), value) for key, value in record.headers)
    return FetchedRecord(record.offset, record.timestamp, record.key, record.value, headers)


def dirty_memory(size):
    """As an allocator that does not clear may give it."""
    return memoryview(bytearray(b"\xff") * size)
