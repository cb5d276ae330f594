"""Fetch without sessions: positions, byte limits and waiting."""

import time

import pytest

from tests.conformance.versions import every_version
from tests.support.batches import batch, read_offsets
from tests.support.client import MEBIBYTE, Topic, fetch_topic, fetched, fetched_partitions, missing_topic, only
from tests.support.error_codes import Error

FOR_EVER_MS = 120_000  # Longer than a connection waits for a reply.
KILOBYTE_BATCH = batch(bytes(1000))
SIZE = len(KILOBYTE_BATCH)


def offsets_by_partition(reply):
    return {index: read_offsets(result.records) for index, result in fetched_partitions(reply).items()}


@pytest.fixture
def full_topic(client):
    """Three partitions of three batches, each of `SIZE` bytes."""
    topic = client.create_topic(partitions=3)
    for partition in range(3):
        client.append(topic, *[KILOBYTE_BATCH] * 3, partition=partition)
    return topic


@every_version("Fetch")
@pytest.mark.parametrize("isolation_level", [0, 1])
def test_a_fetch_returns_the_batches_and_the_logs_bounds(client, topic, version, isolation_level):
    client.append(topic, batch(b"a", b"b"), batch(b"c"))
    reply = client.call("Fetch", version, isolation_level=isolation_level, topics=[fetch_topic(topic, {0: 0})])
    named, result = only(reply.responses), fetched(reply)
    assert named.topic_id == topic.id if version >= 13 else named.topic == topic.name
    assert (reply.session_id, result.partition_index, result.error_code) == (0, 0, Error.NONE)
    assert (result.high_watermark, result.last_stable_offset) == (3, 3)
    assert (result.log_start_offset, result.preferred_read_replica) == (0 if version >= 5 else -1, -1)
    assert result.aborted_transactions == ([] if isolation_level else None)
    assert read_offsets(result.records) == [0, 1, 2]


def test_an_offset_within_a_batch_gets_that_whole_batch(client, topic):
    client.append(topic, batch(b"a"), batch(b"b", b"c", b"d"), batch(b"e"))
    starts = [read_offsets(client.fetch(topic, offset).records)[0] for offset in range(5)]
    assert starts == [0, 1, 1, 1, 4]


@pytest.mark.parametrize("isolation_level", [0, 1])
def test_an_empty_log_gives_an_empty_result(client, topic, isolation_level):
    result = fetched(client.call("Fetch", 12, isolation_level=isolation_level, topics=[fetch_topic(topic, {0: 0})]))
    assert (result.error_code, result.high_watermark, result.last_stable_offset) == (Error.NONE, 0, 0)
    assert result.records == b""


@pytest.mark.parametrize("offset", [2, 2**62, -1, -2])
def test_an_offset_outside_the_log_is_out_of_range(client, topic, offset):
    client.append(topic, batch())
    result = client.fetch(topic, offset)
    assert (result.error_code, result.records) == (Error.OFFSET_OUT_OF_RANGE, b"")
    assert (result.high_watermark, result.last_stable_offset, result.log_start_offset) == (-1, -1, -1)


@every_version("Fetch")
def test_a_missing_topic_or_partition_is_unknown(client, module_topic, version):
    result = client.fetch(missing_topic(), version=version)
    assert result.error_code == (Error.UNKNOWN_TOPIC_ID if version >= 13 else Error.UNKNOWN_TOPIC_OR_PARTITION)
    assert (result.high_watermark, result.records) == (-1, b"")
    for partition in (1, -1):
        assert client.fetch(module_topic, 0, partition, version).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_fetching_an_invalid_name_finds_no_topic(client):
    assert client.fetch(Topic("a b")).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def test_a_bad_partition_does_not_spoil_the_others(client, full_topic):
    reply = client.call("Fetch", 12, topics=[fetch_topic(full_topic, {0: 99, 1: 2, 8: 0})])
    errors = {index: result.error_code for index, result in fetched_partitions(reply).items()}
    assert errors == {0: Error.OFFSET_OUT_OF_RANGE, 1: Error.NONE, 8: Error.UNKNOWN_TOPIC_OR_PARTITION}
    assert offsets_by_partition(reply) == {0: [], 1: [2], 8: []}


def test_a_fetch_of_nothing_is_answered_at_once(client):
    reply = client.call("Fetch", 12, max_wait_ms=FOR_EVER_MS, min_bytes=1, topics=[])
    assert (reply.error_code, reply.responses) == (Error.NONE, [])


def test_a_leader_epoch_from_the_future_is_unknown(client, topic):
    epoch = client.leader_epoch(topic)
    assert client.fetch(topic, current_leader_epoch=epoch).error_code == Error.NONE
    assert client.fetch(topic, current_leader_epoch=epoch + 1).error_code == Error.UNKNOWN_LEADER_EPOCH


def test_a_reader_past_the_end_of_its_last_epoch_is_told_where_the_logs_diverge(client, topic):
    client.append(topic, batch(b"a", b"b"))
    agreeing, diverged = (client.fetch(topic, offset, last_fetched_epoch=0) for offset in (1, 5))
    assert read_offsets(agreeing.records) == [0, 1]
    assert (diverged.error_code, diverged.records) == (Error.NONE, b"")
    assert (diverged.diverging_epoch.epoch, diverged.diverging_epoch.end_offset) == (0, 2)


def test_zstd_batches_reach_old_fetch_versions_too(client, topic):
    client.append(topic, batch(codec="zstd"))
    assert read_offsets(client.fetch(topic, version=9).records) == [0]


@pytest.mark.parametrize(("limit", "batches"), [(SIZE, 1), (2 * SIZE - 1, 1), (2 * SIZE, 2), (MEBIBYTE, 3)])
def test_each_partition_keeps_within_its_byte_limit(client, full_topic, limit, batches):
    reply = client.call("Fetch", 12, topics=[fetch_topic(full_topic, {0: 0, 1: 0, 2: 0}, limit)])
    assert offsets_by_partition(reply) == {partition: list(range(batches)) for partition in range(3)}
    assert all(len(result.records) <= limit for result in fetched_partitions(reply).values())


def test_the_response_limit_is_spent_in_the_order_of_the_request(client, full_topic):
    reply = client.call("Fetch", 12, max_bytes=4 * SIZE + 10, topics=[fetch_topic(full_topic, {2: 0, 0: 0, 1: 0})])
    assert list(offsets_by_partition(reply).items()) == [(2, [0, 1, 2]), (0, [0]), (1, [])]
    assert [result.high_watermark for result in fetched_partitions(reply).values()] == [3, 3, 3]


@pytest.mark.parametrize(("max_bytes", "partition_max_bytes"), [(1, MEBIBYTE), (MEBIBYTE, 1), (0, 0), (MEBIBYTE, 0)])
def test_only_the_first_batch_of_a_response_may_pass_a_limit(client, full_topic, max_bytes, partition_max_bytes):
    topics = [fetch_topic(full_topic, {0: 3, 1: 0, 2: 0}, partition_max_bytes)]
    assert offsets_by_partition(client.call("Fetch", 12, max_bytes=max_bytes, topics=topics)) == {0: [], 1: [0], 2: []}


def test_idle_partitions_wait_out_the_poll_and_then_succeed(client, full_topic):
    started = time.monotonic()
    reply = client.call("Fetch", 12, max_wait_ms=300, min_bytes=1, topics=[fetch_topic(full_topic, {0: 3, 1: 3})])
    assert time.monotonic() - started >= 0.29
    assert [(each.error_code, each.records) for each in fetched_partitions(reply).values()] == [(Error.NONE, b"")] * 2


@pytest.mark.parametrize(("max_wait_ms", "min_bytes"), [(FOR_EVER_MS, 0), (FOR_EVER_MS, -1), (0, 1), (-1, 1)])
def test_a_fetch_that_asks_for_no_bytes_or_no_time_does_not_wait(client, topic, max_wait_ms, min_bytes):
    reply = client.call("Fetch", 12, max_wait_ms=max_wait_ms, min_bytes=min_bytes, topics=[fetch_topic(topic, {0: 0})])
    assert fetched(reply).error_code == Error.NONE


def test_an_error_ends_the_wait(client, full_topic):
    topics = [fetch_topic(full_topic, {0: 3, 1: 99})]
    reply = client.call("Fetch", 12, max_wait_ms=FOR_EVER_MS, min_bytes=1, topics=topics)
    assert fetched_partitions(reply)[1].error_code == Error.OFFSET_OUT_OF_RANGE


def test_a_write_to_any_partition_wakes_every_waiting_fetch(client, connect, full_topic):
    readers = [connect() for _ in range(3)]
    for reader in readers:
        reader.send("Fetch", 12, max_wait_ms=FOR_EVER_MS, min_bytes=1, topics=[fetch_topic(full_topic, {0: 3, 2: 3})])
    assert readers[-1].stays_silent()
    client.append(full_topic, batch(), partition=2)
    assert [offsets_by_partition(reader.receive()) for reader in readers] == [{0: [], 2: [3]}] * 3


def test_a_fetch_waits_until_its_partitions_together_hold_min_bytes(client, connect, full_topic):
    reader, topics = connect(), [fetch_topic(full_topic, {0: 2, 1: 3})]
    reader.send("Fetch", 12, max_wait_ms=FOR_EVER_MS, min_bytes=3 * SIZE, topics=topics)
    client.append(full_topic, KILOBYTE_BATCH, partition=1)
    assert reader.stays_silent()
    client.append(full_topic, KILOBYTE_BATCH, partition=1)
    assert offsets_by_partition(reader.receive()) == {0: [2], 1: [3, 4]}


def test_a_fetch_that_never_reaches_min_bytes_returns_what_there_is(client, full_topic):
    reply = client.call("Fetch", 12, max_wait_ms=100, min_bytes=MEBIBYTE, topics=[fetch_topic(full_topic, {0: 1})])
    assert offsets_by_partition(reply) == {0: [1, 2]}


@pytest.mark.parametrize("limit", ["max_bytes", "partition_max_bytes"])
def test_min_bytes_is_met_by_a_log_that_fills_the_limit_with_part_of_a_batch(client, full_topic, limit):
    wanted = SIZE + SIZE // 2
    limits = {"max_bytes": MEBIBYTE, "partition_max_bytes": MEBIBYTE, limit: wanted}
    topics = [fetch_topic(full_topic, {0: 0}, limits["partition_max_bytes"])]
    reply = client.call(
        "Fetch", 12, max_wait_ms=FOR_EVER_MS, min_bytes=wanted, max_bytes=limits["max_bytes"], topics=topics
    )
    assert offsets_by_partition(reply) == {0: [0]}
