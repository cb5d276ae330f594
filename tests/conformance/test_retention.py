"""Logs that roll and expire, under broker-wide settings."""

from tests.support.batches import Record, batch, now_ms, read_offsets
from tests.support.client import MEBIBYTE, Topic, fetch_topic, fetched
from tests.support.error_codes import Error
from tests.support.polling import eventually

# Kafka's smallest segment holds two of these, and a ledger here holds at most two.
LARGE_VALUE = bytes(400_000)
KOP_ROLLS = {"managedLedgerMaxEntriesPerLedger": 2, "managedLedgerMinLedgerRolloverTimeMinutes": 0}
KAFKA_ROLLS = {"log.segment.bytes": MEBIBYTE}
KOP_EXPIRES = {"defaultRetentionTimeInMinutes": 0.01}
KAFKA_EXPIRES = {"log.retention.ms": 600}


def test_reads_cross_rolls_without_a_stall_or_a_gap(own_broker, connect_to):
    broker = own_broker(KOP_ROLLS, KAFKA_ROLLS)
    client, follower = connect_to(broker), connect_to(broker)
    topic = client.create_topic()
    for offset in range(0, 18, 2):
        follower.send("Fetch", 12, max_wait_ms=120_000, min_bytes=1, topics=[fetch_topic(topic, {0: offset})])
        client.append(topic, batch(Record(LARGE_VALUE, timestamp=offset), Record(timestamp=offset + 1)))
        assert read_offsets(fetched(follower.receive()).records) == [offset, offset + 1]
    for start in range(18):
        assert [record.offset for record in client.read_all(topic, start)] == list(range(start, 18))
        assert client.list_offset(topic, start).offset == start
    more_than_one_holds = {"min_bytes": 2 * MEBIBYTE, "topics": [fetch_topic(topic, {0: 0}, 8 * MEBIBYTE)]}
    assert read_offsets(fetched(client.call("Fetch", 12, max_wait_ms=120_000, **more_than_one_holds)).records)[0] == 0


def test_a_wholly_expired_log_is_empty_but_keeps_its_offsets(own_broker, connect_to):
    broker = own_broker(KOP_EXPIRES, KAFKA_EXPIRES)
    client = connect_to(broker)
    topic = client.create_topic()
    client.append(topic, batch(*[b"doomed"] * 10))
    eventually(lambda: client.offset_range(topic), lambda found: found == (10, 10))

    for restarted in (False, True):
        if restarted:
            broker.stop()
            client = connect_to(broker.start())
            client.wait_for_leaders(topic)
        assert client.offset_range(topic) == (10, 10)
        assert client.list_offset(topic, 0).offset == -1
        assert client.fetch(topic, 9).error_code == Error.OFFSET_OUT_OF_RANGE
        result = fetched(client.call("Fetch", 12, isolation_level=1, topics=[fetch_topic(topic, {0: 10})]))
        assert (result.error_code, result.records) == (Error.NONE, b"")
        assert (result.log_start_offset, result.last_stable_offset, result.high_watermark) == (10, 10, 10)

    result = client.produce(topic, batch(Record(timestamp=now_ms() + 600_000)))
    assert (result.base_offset, result.log_start_offset) == (10, 10)
    assert client.list_offset(topic, 0).offset == 10


def test_a_producer_whose_records_expired_carries_on_and_offsets_never_expire(own_broker, connect_to, group):
    client = connect_to(own_broker(KOP_EXPIRES, KAFKA_EXPIRES))
    client.wait_for_coordinator()
    topic, producer_id = client.create_topic(), client.init_producer().producer_id
    assert client.commit(group, topic, 1) == Error.NONE
    for sequence in range(2):
        assert client.append(topic, batch(producer=(producer_id, 0, sequence))) == sequence
        eventually(lambda: len(set(client.offset_range(topic))) == 1)
    offsets_topic = Topic("__consumer_offsets")
    assert {client.offset_range(offsets_topic, partition)[0] for partition in range(8)} == {0}
    assert client.committed(group, topic).committed_offset == 1


def test_size_retention_drops_the_oldest_records_and_keeps_at_least_the_limit(own_broker, connect_to):
    broker = own_broker(KOP_ROLLS | {"defaultRetentionSizeInMB": 1}, KAFKA_ROLLS | {"log.retention.bytes": MEBIBYTE})
    client = connect_to(broker)
    topic = client.create_topic()
    client.append(topic, *[batch(LARGE_VALUE)] * 9)
    # The limit needs the last three batches. A fourth stays if it shares its ledger with the first of them.
    start, _ = eventually(lambda: client.offset_range(topic), lambda found: found in [(5, 9), (6, 9)])
    assert client.fetch(topic, start - 1).error_code == Error.OFFSET_OUT_OF_RANGE
    assert client.read_values(topic, start) == [LARGE_VALUE] * (9 - start)
    assert client.list_offset(topic, 0).offset == start
