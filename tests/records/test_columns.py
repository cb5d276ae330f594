import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kop.errors import InvalidTimestampError, MalformedError
from kop.records import Record, build_batch, columns, iter_records
from kop.records.batch import place_batch
from tests.support import batches

fields = st.none() | st.binary(max_size=40) | st.just(b"long" * 200)
headers = st.lists(st.tuples(st.binary(max_size=4), fields), max_size=2).map(tuple)
records = st.builds(Record, fields, fields, st.integers(-1, 2**43), headers)
logs = st.lists(st.tuples(st.lists(records, min_size=1, max_size=20), st.integers(0, 4)), max_size=4)


def builder(*arguments):
    return columns.ColumnBuilder(batches.dirty_memory, *arguments)


def runs_of(built, stored):
    runs = []
    for batch in stored:
        built.begin(memoryview(batch))
        while built.fill():
            runs.append(built.take())
    return [*runs, built.take()]


def gather(built, stored):
    return list(map(rows_of, runs_of(built, stored)))


def cells(column, rows):
    bounds = column.bounds
    assert (len(bounds), bounds[0], bounds[-1]) == (rows + 1, 0, len(column.data))
    return [
        column.data[bounds[n] : bounds[n + 1]] if column.validity[n // 8] >> n % 8 & 1 else None for n in range(rows)
    ]


def rows_of(run):
    numbers = run.offsets, run.timestamps_us, run.timestamp_types
    return list(zip(cells(run.keys, run.rows), cells(run.values, run.rows), *numbers, strict=True))


@settings(deadline=None)
@given(log=logs, start=st.integers(0, 10), end=st.integers(0, 90), run_size=st.integers(1, 3000))
def test_columns_hold_the_records_of_the_range_in_bounded_runs(log, start, end, run_size):
    stored, offset = [], 0
    for batch_records, codec in log:
        stored.append(build_batch(batch_records, codec).batch)
        place_batch(stored[-1], offset, 0)
        offset += len(batch_records)

    runs = gather(builder(start, end, run_size, 5), stored)

    assert [row for run in runs for row in run] == [
        (record.key, record.value, record.offset, record.timestamp * 1000, 0)
        for batch in stored
        for record in iter_records(batch)
        if start <= record.offset < end
    ]
    sizes = [[len(key or b"") + len(value or b"") + columns.ROW_SIZE + 5 for key, value, *_ in run] for run in runs]
    assert all(sum(run[:-1]) < run_size for run in sizes)
    assert all(sum(run) >= run_size for run in sizes[:-1])


@settings(deadline=None)
@given(log=st.lists(records, min_size=1, max_size=40), run_size=st.integers(1, 3000))
def test_headers_are_a_list_for_each_row_and_count_towards_the_run(log, run_size):
    found = []
    for run in runs_of(builder(1, 100, run_size, 0, True), [build_batch(log, 0).batch]):
        validity, bounds, length, keys, values = run.headers
        pairs = list(zip(cells(keys, length), cells(values, length), strict=True))
        found += [
            tuple(pairs[bounds[n] : bounds[n + 1]]) if validity[n // 8] >> n % 8 & 1 else None for n in range(run.rows)
        ]
        before_last_row = pairs[: bounds[max(run.rows - 1, 0)]]
        assert sum(len(key) + len(value or b"") + columns.HEADER_SIZE for key, value in before_last_row) < run_size
    assert found == [record.headers or None for record in log[1:]]


def test_log_append_time_replaces_each_timestamp():
    batch = batches.batch(batches.Record(b"v", timestamp=5), flags=batches.LOG_APPEND_TIME, max_timestamp=9)
    assert gather(builder(0, 1, 1000), [batch]) == [[(None, b"v", 0, 9000, 1)]]


def test_control_batches_are_not_rows():
    assert gather(builder(0, 1, 1000), [batches.batch(flags=batches.CONTROL)]) == [[]]


def test_a_timestamp_too_far_out_for_microseconds_is_refused():
    batch = batches.batch(batches.Record(timestamp=-(2**62)), base_offset=7)
    with pytest.raises(InvalidTimestampError, match="at offset 7"):
        gather(builder(0, 10, 1000), [batch])


def test_a_batch_with_fewer_records_than_it_claims_is_refused():
    with pytest.raises(MalformedError):
        gather(builder(0, 10, 1000), [batches.batch(b"only one", count=2)])
