"""Runs one task: stored entries in, Arrow batches out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from kop.errors import DamageError, InvalidTimestampError, MalformedError
from kop.ledger.catalog import AbortedBatches
from kop.ledger.local.direct import DirectReader
from kop.records import read_header
from kop.records.columns import ColumnBuilder, Columns
from kop.spark.planning import Task

ARROW_BATCH_SIZE = 2 * 1024 * 1024

_TIMESTAMP = pa.timestamp("us", "UTC")
_SCHEMA = pa.schema(
    {
        "key": pa.binary(),
        "value": pa.binary(),
        "topic": pa.string(),
        "partition": pa.int32(),
        "offset": pa.int64(),
        "timestamp": _TIMESTAMP,
        "timestampType": pa.int32(),
    }
)
_CONSTANTS_SIZE = 8  # A row's partition, and the end of its topic name.


def read_task(data_directory: Path, task: Task) -> Iterator[Any]:
    """Yields `pyarrow.RecordBatch`es."""
    reader = DirectReader(data_directory)
    published, start_offset, end_offset = task.offsets
    aborted = AbortedBatches(published.aborted)
    builder = ColumnBuilder(start_offset, end_offset, ARROW_BATCH_SIZE, len(task.topic) + _CONSTANTS_SIZE)
    for entry in reader.read(task.offsets):
        try:
            if published.aborted and aborted.cover(read_header(entry.payload).producer_id, entry.end_offset - 1):
                continue
            builder.begin(entry.payload)
            while builder.fill():
                yield _record_batch(builder.take(), task)
        except MalformedError as error:
            place = reader.place(entry.ledger_id, entry.position)
            raise DamageError(f"The batch at offset {entry.first_offset}, at {place}, is damaged: {error}.") from error
        except InvalidTimestampError as error:
            partition = task.offsets.partition.index
            raise InvalidTimestampError(
                f"Spark cannot read partition {partition} of {task.topic!r}. {error}"
            ) from error
    if builder.rows:
        yield _record_batch(builder.take(), task)


def _record_batch(columns: Columns, task: Task) -> Any:
    rows = columns.rows

    def array(kind: Any, *buffers: bytes | None) -> Any:
        return pa.Array.from_buffers(kind, rows, [None if each is None else pa.py_buffer(each) for each in buffers])

    arrays = [
        array(pa.binary(), *columns.keys),
        array(pa.binary(), *columns.values),
        pa.repeat(pa.scalar(task.topic, pa.string()), rows),
        pa.repeat(pa.scalar(task.offsets.partition.index, pa.int32()), rows),
        array(pa.int64(), None, columns.offsets),
        array(_TIMESTAMP, None, columns.timestamps_us),
        array(pa.int32(), None, columns.timestamp_types),
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=_SCHEMA)
