"""Pure functions on bytes: Kafka's record batches and their codecs."""

from kop.records import reader
from kop.records.batch import BatchHeader, read_header
from kop.records.objects import Record, build_batch, iter_records
from kop.records.validation import ValidBatch, validate_batch

COMPILED = not reader.__file__.endswith(".py")
"""Whether the per-record loops run as machine code. Without a C compiler at install time they are interpreted."""

__all__ = [
    "COMPILED",
    "BatchHeader",
    "Record",
    "ValidBatch",
    "build_batch",
    "iter_records",
    "read_header",
    "validate_batch",
]
