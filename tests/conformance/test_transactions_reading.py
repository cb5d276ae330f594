"""What Fetch and ListOffsets show of transactions."""

import pytest

from tests.conformance.versions import every_version
from tests.support.batches import Record, batch, now_ms, read_offsets
from tests.support.client import EARLIEST, LATEST, Client, fetch_topic, fetched
from tests.support.error_codes import Error
from tests.support.polling import eventually
from tests.support.transactional import Transactor, aborted_in, committed_values, fetch_committed, stable_offset

MAX_TIMESTAMP = -3


@pytest.fixture(scope="module")
def mixed(broker):
    """A topic, and the two producer ids that wrote to it. Each value is its offset; markers are at 3, 5 and 7."""
    with Client(broker.port) as client:
        topic = client.create_topic()
        one, other = Transactor(client).start(), Transactor(client, v2=True).start()
        one.write(topic, b"0")
        other.write(topic, b"1")
        client.append(topic, batch(b"2"))
        one.abort()
        one.write(topic, b"4")
        one.commit()
        other.write(topic, b"6")
        other.abort()
        one.write(topic, b"8")
        client.append(topic, batch(b"9"))
    return topic, one.id, other.id


@every_version("Fetch")
def test_read_committed_stops_at_the_stable_offset_and_names_the_aborted(client, mixed, version):
    topic, one, other = mixed
    result = fetch_committed(client, topic, version=version)
    assert (result.last_stable_offset, result.high_watermark) == (8, 10)
    assert read_offsets(result.records) == list(range(8))
    assert aborted_in(result) == sorted([(one, 0), (other, 1)])


@every_version("Fetch")
def test_read_uncommitted_sees_everything_and_is_told_the_stable_offset(client, mixed, version):
    result = client.fetch(mixed[0], version=version)
    assert (result.last_stable_offset, result.aborted_transactions) == (8, None)
    assert read_offsets(result.records) == list(range(10))


@pytest.mark.parametrize("offset", range(11))
def test_a_committed_read_is_right_wherever_it_starts(client, mixed, offset):
    assert committed_values(client, mixed[0], offset) == [b"%d" % each for each in (2, 4) if each >= offset]


def test_an_aborted_transaction_is_named_to_fetches_that_overlap_it(client, mixed):
    topic, one, other = mixed
    assert aborted_in(fetch_committed(client, topic, 4)) == [(other, 1)]
    first_batch = fetch_committed(client, topic, partition_max_bytes=1)
    assert read_offsets(first_batch.records) == [0]
    assert (one, 0) in aborted_in(first_batch)


def test_between_the_stable_offset_and_the_end_a_committed_read_is_empty_and_not_out_of_range(client, mixed):
    for offset in (8, 9, 10):
        result = fetch_committed(client, mixed[0], offset)
        assert (result.error_code, result.records, aborted_in(result)) == (Error.NONE, b"", [])
    assert fetch_committed(client, mixed[0], 11).error_code == Error.OFFSET_OUT_OF_RANGE


@every_version("ListOffsets", since=2)
def test_the_latest_committed_offset_is_the_stable_one(client, mixed, version):
    ends = [client.list_offset(mixed[0], LATEST, version=version, isolation_level=level).offset for level in (0, 1)]
    assert ends == [10, 8]


def test_a_committed_lookup_by_time_finds_nothing_in_an_open_transaction(client, topic, transactor):
    def lookups(level):
        wanted = (EARLIEST, start, start + 1, MAX_TIMESTAMP)
        return [client.list_offset(topic, each, isolation_level=level).offset for each in wanted]

    start = now_ms() + 600_000  # Later than the marker.
    client.append(topic, batch(Record(timestamp=start)))
    transactor.write(topic, Record(timestamp=start + 1), Record(timestamp=start + 2))
    assert (lookups(0), lookups(1)) == ([0, 0, 1, 2], [0, 0, -1, -1])
    transactor.commit()
    assert lookups(1) == [0, 0, 1, 2]


def test_the_oldest_open_transaction_holds_back_later_commits(client, topic, transactor):
    later = Transactor(client).start()
    transactor.write(topic, b"older")
    later.write(topic, b"later")
    later.commit()
    assert (stable_offset(client, topic), committed_values(client, topic)) == (0, [])
    transactor.commit()
    assert (stable_offset(client, topic), committed_values(client, topic)) == (4, [b"older", b"later"])


@pytest.mark.parametrize("commit", [True, False])
def test_a_long_poll_sleeps_through_a_transaction_and_is_woken_by_its_end(connect, topic, transactor, commit):
    reader = connect()
    reader.send("Fetch", 12, isolation_level=1, max_wait_ms=120_000, min_bytes=1, topics=[fetch_topic(topic, {0: 0})])
    transactor.write(topic)
    assert reader.stays_silent()
    assert transactor.end(commit) == Error.NONE
    result = fetched(reader.receive())
    assert (read_offsets(result.records), result.last_stable_offset) == ([0, 1], 2)
    assert aborted_in(result) == ([] if commit else [(transactor.id, 0)])


def test_a_committed_read_of_an_empty_log_is_empty(client, topic):
    result = fetch_committed(client, topic)
    assert (result.error_code, result.records, aborted_in(result)) == (Error.NONE, b"", [])
    assert result.last_stable_offset == stable_offset(client, topic) == 0


def test_a_committed_read_of_a_wholly_expired_log_is_empty(own_broker, connect_to):
    client = connect_to(own_broker({"defaultRetentionTimeInMinutes": 0.01}, {"log.retention.ms": 600}))
    topic, transactor = client.create_topic(), Transactor(client).start()
    transactor.write(topic, b"aborted")
    transactor.abort()
    transactor.write(topic, b"left open")
    eventually(lambda: client.offset_range(topic), lambda found: found == (3, 3))

    result = fetch_committed(client, topic, 3)
    assert (result.error_code, result.records, aborted_in(result)) == (Error.NONE, b"", [])
    assert result.last_stable_offset == stable_offset(client, topic) == 3
    transactor.commit()
    assert stable_offset(client, topic) == 4
