"""Transaction markers: control batches that end a producer's transaction in one partition."""

from struct import Struct
from typing import NamedTuple

from kop.records.batch import CONTROL, TRANSACTIONAL, read_header
from kop.records.objects import Record, build_batch, iter_records
from kop.records.validation import ValidBatch

_KEY = Struct(">hh")  # A version, and 1 for commit or 0 for abort.
_VALUE = Struct(">hi")  # A version, and the coordinator's epoch.


class Marker(NamedTuple):
    producer_id: int
    producer_epoch: int
    commit: bool
    coordinator_epoch: int


def build_marker(marker: Marker, now_ms: int) -> ValidBatch:
    record = Record(_KEY.pack(0, marker.commit), _VALUE.pack(0, marker.coordinator_epoch), now_ms)
    return build_batch([record], TRANSACTIONAL | CONTROL, (marker.producer_id, marker.producer_epoch))


def read_marker(batch: memoryview) -> Marker:
    header, (record,) = read_header(batch), iter_records(batch)
    return Marker(header.producer_id, header.producer_epoch, is_commit(record), _VALUE.unpack(record.value or b"")[1])


def is_commit(record: Record) -> bool:
    return record.key == _KEY.pack(0, 1)
