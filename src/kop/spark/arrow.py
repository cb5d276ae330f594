"""Runs one task: stored entries in, Arrow batches out."""

from array import array
from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

import pyarrow as pa

from kop.errors import DamageError, InvalidTimestampError, KopError, MalformedError, UnknownTopicError
from kop.ledger.catalog import AbortedBatches
from kop.records import Record, build_batch, iter_records, read_header
from kop.records.batch import place_batch
from kop.records.columns import MAX_TIMESTAMP_MS, ColumnBuilder, Columns, HeaderColumn
from kop.spark.options import ReadOptions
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
_HEADER = pa.struct({"key": pa.string(), "value": pa.binary()})
_HEADERS = pa.list_(pa.field("element", _HEADER))
_SCHEMA_WITH_HEADERS = _SCHEMA.append(pa.field("headers", _HEADERS))
_NO_TIMESTAMP = -1


class _Constants:
    """The columns that are the same in every row of a task. Its batches share them."""

    def __init__(self, task: Task) -> None:
        # Not pa.scalar, which imports pandas and so more than doubles the time that a new worker takes to start.
        name = task.topic.encode()
        self._topic = _array(pa.string(), 1, None, array("i", [0, len(name)]), name)
        self._partition = _array(pa.int32(), 1, None, array("i", [task.offsets.partition.index]))
        self.row_size = self._topic.nbytes + self._partition.nbytes

    def columns(self, rows: int) -> list[Any]:
        if rows > len(self._topic):
            self._topic, self._partition = pa.repeat(self._topic[0], rows), pa.repeat(self._partition[0], rows)
        return [self._topic[:rows], self._partition[:rows]]


def read_task(options: ReadOptions, task: Task) -> Iterator[Any]:
    """Yields `pyarrow.RecordBatch`es."""
    reader = options.location.open()

    def on_loss(loss: KopError) -> None:
        if isinstance(loss, UnknownTopicError) and not (task.witness and reader.catalog.mentions(task.witness)):
            raise loss  # Nothing is lost: this executor sees other storage than the driver does.
        options.report_loss(loss)

    published, start_offset, end_offset = task.offsets
    aborted = AbortedBatches(published.aborted) if published.aborted and options.read_committed else None
    constants = _Constants(task)
    builder = ColumnBuilder(
        _allocate, start_offset, end_offset, ARROW_BATCH_SIZE, constants.row_size, options.include_headers
    )
    for entry in reader.read(task.offsets, on_loss, task.landmark):
        try:
            batch = entry.batch()
            if aborted and aborted.cover(read_header(batch).producer_id, entry.end_offset - 1):
                continue
            builder.begin(batch)
            try:
                while builder.fill():
                    yield _record_batch(builder.take(), constants)
            except InvalidTimestampError:
                for single in _from_first_misdated(batch, range(start_offset, end_offset)):
                    builder.begin(single)
                    while builder.fill():
                        yield _record_batch(builder.take(), constants)
        except MalformedError as error:
            place = reader.ledgers.place(entry.ledger, entry.position)
            raise DamageError(f"The batch at offset {entry.first_offset}, at {place}, is damaged: {error}.") from error
    if builder.rows:
        yield _record_batch(builder.take(), constants)


def _from_first_misdated(batch: memoryview, offsets: range) -> Iterator[memoryview]:
    """The records from the one at which the builder stopped, each as a batch. A time that Spark cannot hold is dropped.

    Any producer can write such a time, and an error would hold up every stream and export of the topic for good.
    """

    def fits(record: Record) -> bool:
        return abs(record.timestamp) <= MAX_TIMESTAMP_MS

    for record in dropwhile(fits, (each for each in iter_records(batch) if each.offset in offsets)):
        single = build_batch([record if fits(record) else record._replace(timestamp=_NO_TIMESTAMP)]).batch
        place_batch(single, record.offset, 0)
        yield single


def _allocate(size: int) -> memoryview:
    """Arrow's pool neither clears memory nor gives it back to the system between batches."""
    return memoryview(pa.allocate_buffer(size)).cast("B")


def _record_batch(columns: Columns, constants: _Constants) -> Any:
    rows = columns.rows
    arrays = [
        _array(pa.binary(), rows, *columns.keys),
        _array(pa.binary(), rows, *columns.values),
        *constants.columns(rows),
        _array(pa.int64(), rows, None, columns.offsets),
        _array(_TIMESTAMP, rows, None, columns.timestamps_us),
        _array(pa.int32(), rows, None, columns.timestamp_types),
    ]
    if columns.headers is None:
        return pa.RecordBatch.from_arrays(arrays, schema=_SCHEMA)
    return pa.RecordBatch.from_arrays([*arrays, _headers(columns.headers, rows)], schema=_SCHEMA_WITH_HEADERS)


def _headers(headers: HeaderColumn, rows: int) -> Any:
    keys = _array(pa.string(), headers.length, *headers.keys)
    try:
        keys.validate(full=True)
    except pa.ArrowInvalid:  # Kafka's Java client also replaces what is not UTF-8.
        keys = pa.array([key.decode(errors="replace") for key in keys.view(pa.binary()).to_pylist()], pa.string())
    values = _array(pa.binary(), headers.length, *headers.values)
    pairs = pa.StructArray.from_arrays([keys, values], fields=list(_HEADER))
    return _array(_HEADERS, rows, headers.validity, headers.bounds, children=[pairs])


def _array(kind: Any, length: int, *buffers: Any, children: list[Any] | None = None) -> Any:
    wrapped = [None if each is None else pa.py_buffer(each) for each in buffers]
    return pa.Array.from_buffers(kind, length, wrapped, children=children)
