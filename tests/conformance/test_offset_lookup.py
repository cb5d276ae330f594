"""ListOffsets and OffsetForLeaderEpoch."""

import pytest

from tests.conformance.versions import every_version
from tests.support.batches import CODECS, Record, batch, read_offsets
from tests.support.client import EARLIEST, LATEST, Topic, missing_topic, only
from tests.support.error_codes import Error

MAX_TIMESTAMP = -3
EARLIEST_LOCAL = -4
LATEST_TIERED = -5
EARLIEST_PENDING_UPLOAD = -6
NO_MATCH = (-1, -1)


def stamped(*timestamps, codec="none"):
    return batch(*(Record(timestamp=timestamp) for timestamp in timestamps), codec=codec)


def search(client, topic, timestamp, **fields):
    result = client.list_offset(topic, timestamp, **fields)
    assert result.error_code == Error.NONE
    return result.offset, result.timestamp


@every_version("ListOffsets")
def test_the_start_the_end_and_a_time_are_found(client, topic, version):
    client.append(topic, stamped(10, 20), stamped(30))
    results = [client.list_offset(topic, timestamp, version=version) for timestamp in (EARLIEST, LATEST, 15)]
    assert [(each.error_code, each.offset, each.timestamp) for each in results] == [(0, 0, -1), (0, 3, -1), (0, 1, 20)]
    assert [each.leader_epoch for each in results] == [0 if version >= 4 else -1] * 3


@pytest.mark.parametrize("isolation_level", [0, 1])
def test_an_empty_log_starts_and_ends_at_0_and_matches_no_time(client, topic, isolation_level):
    found = [search(client, topic, at, isolation_level=isolation_level) for at in (EARLIEST, LATEST, 0, MAX_TIMESTAMP)]
    assert found == [(0, -1), (0, -1), NO_MATCH, NO_MATCH]


@pytest.mark.parametrize("codec", CODECS)
def test_a_time_search_looks_inside_a_batch(client, topic, codec):
    client.append(topic, stamped(2, 4, 6, 8, codec=codec))
    assert [search(client, topic, at) for at in (3, 5, 7)] == [(1, 4), (2, 6), (3, 8)]
    assert [search(client, topic, at) for at in (0, 2, 8, 9)] == [(0, 2), (0, 2), (3, 8), NO_MATCH]


def test_a_time_search_finds_the_lowest_offset_when_times_are_out_of_order(client, topic):
    client.append(topic, stamped(-1), stamped(10, 50, 20), stamped(5), stamped(40, 60), stamped(55))
    assert [search(client, topic, at) for at in (0, 15, 45, 52)] == [(1, 10), (2, 50), (2, 50), (6, 60)]


def test_a_search_that_matches_nothing_has_no_leader_epoch(client, topic):
    client.append(topic, stamped(10))
    assert client.list_offset(topic, 11).leader_epoch == -1


def test_every_offset_and_time_of_a_long_log_is_found(client, topic):
    count = 120
    client.append(topic, *(batch(Record(bytes(3000), timestamp=10 * offset)) for offset in range(count)))
    assert [search(client, topic, 10 * offset - 5)[0] for offset in range(1, count)] == list(range(1, count))
    firsts = [read_offsets(client.fetch(topic, offset, partition_max_bytes=1).records) for offset in range(count)]
    assert firsts == [[offset] for offset in range(count)]


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_max_timestamp_finds_the_first_record_with_the_highest_time(client, topic, codec):
    client.append(topic, stamped(10), stamped(20, 90, 90, 30, codec=codec), stamped(90), stamped(40))
    assert search(client, topic, MAX_TIMESTAMP) == (2, 90)


@pytest.mark.parametrize(
    ("timestamp", "since", "found"),
    [
        (MAX_TIMESTAMP, 7, (0, 10)),
        (EARLIEST_LOCAL, 8, (0, -1)),
        (LATEST_TIERED, 9, NO_MATCH),
        (EARLIEST_PENDING_UPLOAD, 11, NO_MATCH),
    ],
)
def test_a_special_timestamp_needs_the_version_that_introduced_it(client, topic, timestamp, since, found):
    client.append(topic, stamped(10))
    assert search(client, topic, timestamp, version=since) == found
    assert client.list_offset(topic, timestamp, version=since - 1).error_code == Error.UNSUPPORTED_VERSION


def test_an_unknown_special_timestamp_is_refused(client, module_topic):
    assert client.list_offset(module_topic, -7).error_code == Error.UNSUPPORTED_VERSION


def test_a_partition_listed_twice_is_refused(client):
    topic = client.create_topic(partitions=2)
    queries = [{"partition_index": index, "timestamp": at} for index, at in [(0, LATEST), (1, LATEST), (0, EARLIEST)]]
    reply = client.call("ListOffsets", 7, replica_id=-1, topics=[{"name": topic.name, "partitions": queries}])
    errors = {(each.partition_index, each.error_code) for each in only(reply.topics).partitions}
    assert errors == {(0, Error.INVALID_REQUEST), (1, Error.NONE)}


def test_lookups_in_a_missing_topic_or_partition_are_refused(client, module_topic):
    for topic, partition in [(missing_topic(), 0), (Topic("a b"), 0), (module_topic, 1), (module_topic, -1)]:
        listed, ended = client.list_offset(topic, LATEST, partition), client.epoch_end(topic, 0, partition=partition)
        assert (listed.error_code, listed.offset, listed.timestamp) == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1, -1)
        assert (ended.error_code, ended.leader_epoch, ended.end_offset) == (Error.UNKNOWN_TOPIC_OR_PARTITION, -1, -1)


def test_lookups_with_a_leader_epoch_from_the_future_are_refused(client, topic):
    epoch = client.leader_epoch(topic)
    for current, error in [(epoch, Error.NONE), (epoch + 1, Error.UNKNOWN_LEADER_EPOCH)]:
        assert client.list_offset(topic, LATEST, current_leader_epoch=current).error_code == error
        assert client.epoch_end(topic, epoch, current).error_code == error


@every_version("OffsetForLeaderEpoch")
def test_the_current_epoch_ends_at_the_logs_true_end(client, topic, version):
    epoch = client.leader_epoch(topic)
    assert client.epoch_end(topic, epoch, version=version).end_offset == 0
    client.append(topic, batch(b"a", b"b", b"c"))
    result = client.epoch_end(topic, epoch, current_leader_epoch=-1, version=version)
    assert (result.error_code, result.partition, result.leader_epoch, result.end_offset) == (Error.NONE, 0, epoch, 3)


@pytest.mark.parametrize("epoch", [-1, 5])
def test_an_epoch_that_never_was_has_no_end(client, topic, epoch):
    client.append(topic, batch())
    result = client.epoch_end(topic, epoch)
    assert (result.error_code, result.leader_epoch, result.end_offset) == (Error.NONE, -1, -1)
