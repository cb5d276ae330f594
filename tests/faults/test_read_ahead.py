"""Batches that are read before their fetch are the ones that the fetch would have read."""

import random

import pytest

from kop.protocol.kafka import read_ahead
from tests.faults.rig import flip
from tests.support.batches import batch, read_offsets
from tests.support.client import fetch_topic, fetched, only
from tests.support.error_codes import Error
from tests.support.polling import eventually

SIZE = 300_000
ONE_BATCH = {"partition_max_bytes": SIZE + 1000}


def value(offset):
    return random.Random(offset).randbytes(SIZE)


def filled(rig, **settings):
    client = rig.start(**settings)
    topic = client.create_topic()
    client.append(topic, *(batch(value(offset)) for offset in range(4)))
    return client, topic


def start_replay(rig, client, topic):
    assert read_offsets(client.fetch(topic, 0, **ONE_BATCH).records) == [0]
    eventually(lambda: rig.disk.bytes_read[".ledger"] > 2 * SIZE)


@pytest.mark.parametrize("entry_format", ["kafka", "pulsar"])
def test_a_replay_gets_every_record_once(rig, entry_format):
    client, topic = filled(rig, entryFormat=entry_format)
    for offset in range(4):
        assert read_offsets(client.fetch(topic, offset, **ONE_BATCH).records) == [offset]
    assert client.read_values(topic) == [value(offset) for offset in range(4)]


def test_the_next_fetch_does_not_read_the_file_again(rig):
    client, topic = filled(rig)
    start_replay(rig, client, topic)
    ledger = rig.file_holding(value(1))
    flip(ledger, ledger.read_bytes().index(value(1)))

    assert read_offsets(client.fetch(topic, 1, **ONE_BATCH).records) == [1]
    assert client.fetch(topic, 1, **ONE_BATCH).error_code == Error.CORRUPT_MESSAGE


def test_damage_that_is_met_ahead_is_reported_to_the_fetch(rig):
    client, topic = filled(rig)
    ledger = rig.file_holding(value(1))
    flip(ledger, ledger.read_bytes().index(value(1)))
    start_replay(rig, client, topic)

    assert client.fetch(topic, 1, **ONE_BATCH).error_code == Error.CORRUPT_MESSAGE


def test_deleted_records_are_not_served(rig):
    client, topic = filled(rig)
    start_replay(rig, client, topic)
    topics = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": 2}]}]
    reply = client.call("DeleteRecords", 2, topics=topics, timeout_ms=30_000)
    assert only(only(reply.topics).partitions).low_watermark == 2

    assert client.fetch(topic, 1, **ONE_BATCH).error_code == Error.OFFSET_OUT_OF_RANGE


def test_a_fetch_with_a_lower_limit_keeps_to_it(rig):
    client, topic = filled(rig)
    client.append(topic, batch(value(4)))
    assert read_offsets(client.fetch(topic, 0, partition_max_bytes=2 * SIZE + 1000).records) == [0, 1]
    eventually(lambda: rig.disk.bytes_read[".ledger"] > 4 * SIZE)

    assert read_offsets(client.fetch(topic, 2, **ONE_BATCH).records) == [2]


def test_nothing_is_read_ahead_beyond_the_limit(rig, monkeypatch):
    monkeypatch.setattr(read_ahead, "MAX_READ_AHEAD_BYTES", SIZE)
    client, topic = filled(rig)
    assert read_offsets(client.fetch(topic, 0, **ONE_BATCH).records) == [0]
    client.metadata()

    assert rig.disk.bytes_read[".ledger"] < 2 * SIZE


@pytest.mark.parametrize(("partition_limit", "limit"), [(-(2**31), SIZE), (SIZE, -(2**31))])
def test_a_negative_limit_plans_no_read(rig, partition_limit, limit, caplog):
    client, topic = filled(rig)
    reply = client.call("Fetch", 12, topics=[fetch_topic(topic, {0: 0}, partition_limit)], max_bytes=limit)
    assert read_offsets(fetched(reply).records) == [0]
    client.metadata()

    assert "Traceback" not in caplog.text
    assert read_offsets(client.fetch(topic, 1, **ONE_BATCH).records) == [1]


def test_a_partition_behind_a_small_one_is_served_though_what_was_read_ahead_no_longer_fits(rig):
    client, topic = filled(rig)
    small = client.create_topic()
    client.append(topic, batch(value(4)))
    client.append(small, batch(bytes(5000)))
    limit = 2 * SIZE + 1000
    assert read_offsets(client.fetch(topic, 0, partition_max_bytes=limit).records) == [0, 1]
    eventually(lambda: rig.disk.bytes_read[".ledger"] > 4 * SIZE)

    topics = [fetch_topic(small, {0: 0}), fetch_topic(topic, {0: 2}, limit)]
    reply = client.call("Fetch", 12, topics=topics, max_bytes=limit)
    assert [read_offsets(only(each.partitions).records) for each in reply.responses] == [[0], [2]]
