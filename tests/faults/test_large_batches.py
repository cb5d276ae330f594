"""Large batches take paths of their own: to a thread for validation, and to their file without a copy."""

import errno
import random
import threading

import pytest

from kop.protocol.kafka.apis import produce
from tests.faults.rig import KAFKA_STORAGE_ERROR, produce_until_accepted, send_produce
from tests.support.batches import batch, read_records
from tests.support.client import fetch_topic, fetched, produced
from tests.support.error_codes import Error

INFLATES_FAR = bytes(5 * 1024 * 1024)
LARGE = random.Random(1).randbytes(40_000)


@pytest.mark.parametrize("entry_format", ["kafka", "pulsar"])
def test_a_batch_that_inflates_far_is_validated_on_a_thread_and_keeps_its_turn(rig, monkeypatch, entry_format):
    threads = []

    def note_thread(work, *arguments):
        return to_thread(lambda: (threads.append(threading.current_thread()), work(*arguments))[1])

    client = rig.start(entryFormat=entry_format)
    topic = client.create_topic()
    to_thread = produce.asyncio.to_thread
    monkeypatch.setattr(produce.asyncio, "to_thread", note_thread)
    for records in (batch(INFLATES_FAR, codec="zstd"), batch(INFLATES_FAR, codec="zstd", count=2), batch(b"last")):
        send_produce(client, topic, records)
    results = [produced(client.receive()) for _ in range(3)]

    outcomes = [(result.error_code, result.base_offset) for result in results]
    assert outcomes == [(Error.NONE, 0), (Error.INVALID_RECORD, -1), (Error.NONE, 1)]
    assert len(threads) == 2 and rig.loop_thread not in threads
    monkeypatch.undo()
    assert client.read_values(topic) == [INFLATES_FAR, b"last"]


def test_a_consumer_at_the_end_gets_small_and_large_batches_in_order(rig):
    producer, consumer = rig.start(journalSyncData=False), rig.connect()
    topic = producer.create_topic()
    values = [b"small", LARGE, b"small again", LARGE, LARGE, b"last"]
    for offset, value in enumerate(values):
        consumer.send("Fetch", 12, topics=[fetch_topic(topic, {0: offset})], min_bytes=1, max_wait_ms=30_000)
        producer.append(topic, batch(value))
        assert [record.value for record in read_records(fetched(consumer.receive()).records)] == [value]

    for value in values:
        send_produce(producer, topic, batch(value))
    assert [produced(producer.receive()).base_offset for _ in values] == list(range(6, 12))
    assert consumer.read_values(topic) == values * 2
    rig.crash()
    assert rig.start(journalSyncData=False).read_values(topic) == values * 2


def test_a_large_batch_whose_write_fails_is_refused_and_leaves_nothing(rig):
    client = rig.start(journalSyncData=False)
    topic = client.create_topic()
    client.append(topic, batch(b"before"))
    with rig.disk.failing("write", ".ledger", errno.EIO):
        result = client.produce(topic, batch(LARGE))

    assert (result.error_code, result.base_offset) == (KAFKA_STORAGE_ERROR, -1)
    assert produce_until_accepted(client, topic, batch(b"after")) == 1
    assert client.read_values(topic) == [b"before", b"after"]
