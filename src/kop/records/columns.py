# cython: wraparound=False, initializedcheck=False
"""Copies records into columns laid out as Arrow lays them out, with no object for each record and no need of Arrow.

Each buffer has two names. Compiled, the plain one is a C array, and only the `_view` can be sliced cheaply.
"""

from collections.abc import Callable
from typing import NamedTuple

from kop.errors import InvalidTimestampError
from kop.records.batch import CONTROL, MAX_STORED_INFLATED_SIZE, RecordScanner, read_header
from kop.records.copying import copy_bytes
from kop.records.reader import Reader

ROW_SIZE = 28
"""What a row takes besides the bytes of its key and value: two ends, an offset and a timestamp with its type."""
HEADER_SIZE = 8
"""What a header takes besides the bytes of its key and value: two ends."""
MAX_TIMESTAMP_MS = (2**63 - 1) // 1000
"""The furthest from 1970 that fits 64 bits as microseconds."""

Allocate = Callable[[int], memoryview]
"""Gives that many writable bytes, which need not be cleared."""

_MAX_TIMESTAMP_MS = MAX_TIMESTAMP_MS  # A C integer when compiled.


class BinaryColumn(NamedTuple):
    validity: memoryview
    """A bit for each row, the lowest first. A clear bit is a null."""
    bounds: memoryview
    """An int32 for each row and one more. Row n is `data[bounds[n]:bounds[n + 1]]`."""
    data: memoryview


class HeaderColumn(NamedTuple):
    validity: memoryview
    """A row without headers is a null."""
    bounds: memoryview
    """An int32 for each row and one more. Row n has the headers from `bounds[n]` up to `bounds[n + 1]`."""
    length: int
    """How many headers the rows have in all."""
    keys: BinaryColumn
    values: BinaryColumn


class Columns(NamedTuple):
    """Integers are in the machine's byte order."""

    rows: int
    keys: BinaryColumn
    values: BinaryColumn
    offsets: memoryview
    """int64"""
    timestamps_us: memoryview
    """int64. Kafka's -1 for "no timestamp" is a time like any other."""
    timestamp_types: memoryview
    """int32: 0 for the producer's time, 1 for the broker's."""
    headers: HeaderColumn | None


class _BinaryBuilder:
    def __init__(self, allocate: Allocate, max_rows: int, capacity: int) -> None:
        self.allocate = allocate
        self._allocate_rows(max_rows)
        self.bounds[0] = 0
        self.data = self.data_view = allocate(capacity)

    def put(self, row: int, source: Reader, start: int, size: int) -> int:
        """Returns how many bytes that added."""
        if row & 7 == 0:
            self.validity[row >> 3] = 0
        used = self.bounds[row]
        if size < 0:
            self.bounds[row + 1] = used
            return 0
        if used + size > len(self.data):
            self._grow(used, used + size)
        copy_bytes(self.data, used, source.data, start, size)
        self.validity[row >> 3] |= 1 << (row & 7)
        self.bounds[row + 1] = used + size
        return size

    def make_room(self, rows: int, max_rows: int) -> None:
        """Keeps the first `rows`."""
        validity, bounds, _ = self.column(rows)
        self._allocate_rows(max_rows)
        self.validity_view[: len(validity)] = validity
        self.bounds_view[: rows + 1] = bounds

    def column(self, rows: int) -> BinaryColumn:
        data = self.data_view[: self.bounds[rows]]
        return BinaryColumn(self.validity_view[: (rows + 7) // 8], self.bounds_view[: rows + 1], data)

    def _allocate_rows(self, max_rows: int) -> None:
        self.validity = self.validity_view = self.allocate(max_rows // 8 + 1)
        self.bounds = self.bounds_view = self.allocate(4 * (max_rows + 1)).cast("i")

    def _grow(self, used: int, capacity: int) -> None:
        larger = self.allocate(max(capacity, 2 * len(self.data)))
        larger[:used] = self.data_view[:used]
        self.data = self.data_view = larger


class _HeaderBuilder:
    def __init__(self, allocate: Allocate, max_rows: int) -> None:
        self.validity = self.validity_view = allocate(max_rows // 8 + 1)
        self.bounds = self.bounds_view = allocate(4 * (max_rows + 1)).cast("i")
        self.bounds[0] = 0
        self.room = 0
        self.keys = _BinaryBuilder(allocate, 0, 1)
        self.values = _BinaryBuilder(allocate, 0, 1)

    def put(self, row: int, records: RecordScanner) -> int:
        """Returns how many bytes that added."""
        if row & 7 == 0:
            self.validity[row >> 3] = 0
        count = self.bounds[row]
        size = 0
        while records.next_header():
            if count == self.room:
                self.room = 2 * count + 1
                self.keys.make_room(count, self.room)
                self.values.make_room(count, self.room)
            size += self.keys.put(count, records.reader, records.key_start, records.key_size)
            size += self.values.put(count, records.reader, records.value_start, records.value_size)
            count += 1
        if count > self.bounds[row]:
            self.validity[row >> 3] |= 1 << (row & 7)
            size += (count - self.bounds[row]) * HEADER_SIZE
        self.bounds[row + 1] = count
        return size

    def column(self, rows: int) -> HeaderColumn:
        count = self.bounds[rows]
        validity, bounds = self.validity_view[: (rows + 7) // 8], self.bounds_view[: rows + 1]
        return HeaderColumn(validity, bounds, count, self.keys.column(count), self.values.column(count))


class ColumnBuilder:
    """Gathers the records from `start_offset` up to `end_offset`, in runs that exceed `run_size` by one row at most.

    `extra_row_size` counts towards that for each row, on behalf of columns that the caller adds.
    """

    def __init__(
        self,
        allocate: Allocate,
        start_offset: int,
        end_offset: int,
        run_size: int,
        extra_row_size: int = 0,
        with_headers: bool = False,
    ) -> None:
        self.allocate = allocate
        self.start_offset = start_offset
        self.end_offset = end_offset
        self.run_size = run_size
        self.row_size = ROW_SIZE + extra_row_size
        self.with_headers = with_headers
        self.records: RecordScanner | None = None
        self._start_run()

    def begin(self, batch: memoryview) -> None:
        """Takes the stored batch that `fill` works through. Transaction markers are not rows."""
        header = read_header(batch)
        self.records = None if header.attributes & CONTROL else RecordScanner(batch, header, MAX_STORED_INFLATED_SIZE)

    def fill(self) -> bool:
        """Returns true if the run is full: `take` it and call again. Returns false when the batch is used up."""
        records = self.records
        while self.size < self.run_size:
            if records is None or not records.next_record():
                self.records = None
                return False
            offset = records.header.base_offset + records.offset_delta
            if self.start_offset <= offset < self.end_offset:
                self._add_row(records, offset)
        return True

    def take(self) -> Columns:
        """Gives away the rows so far, with no copy, and starts the next run."""
        rows = self.rows
        columns = Columns(
            rows,
            self.keys.column(rows),
            self.values.column(rows),
            self.offsets_view[:rows],
            self.timestamps_view[:rows],
            self.types_view[:rows],
            None if self.headers is None else self.headers.column(rows),
        )
        self._start_run()
        return columns

    def _start_run(self) -> None:
        allocate, max_rows = self.allocate, self.run_size // self.row_size + 1
        self.rows = self.size = 0
        self.keys = _BinaryBuilder(allocate, max_rows, self.run_size)
        self.values = _BinaryBuilder(allocate, max_rows, self.run_size)
        self.offsets = self.offsets_view = allocate(8 * max_rows).cast("q")
        self.timestamps = self.timestamps_view = allocate(8 * max_rows).cast("q")
        self.types = self.types_view = allocate(4 * max_rows).cast("i")
        self.headers = _HeaderBuilder(allocate, max_rows) if self.with_headers else None

    def _add_row(self, records: RecordScanner, offset: int) -> None:
        if not -_MAX_TIMESTAMP_MS <= records.timestamp <= _MAX_TIMESTAMP_MS:
            raise InvalidTimestampError(
                f"The timestamp {records.timestamp} at offset {offset} does not fit 64 bits as microseconds."
            )
        row = self.rows
        self.offsets[row] = offset
        self.timestamps[row] = records.timestamp * 1000
        self.types[row] = records.log_append_time
        self.size += self.keys.put(row, records.reader, records.key_start, records.key_size)
        self.size += self.values.put(row, records.reader, records.value_start, records.value_size)
        if self.headers is not None:
            self.size += self.headers.put(row, records)
        self.size += self.row_size
        self.rows = row + 1
