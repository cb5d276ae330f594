"""Nothing reveals a write before its sync, and the event loop never waits for one or for a cold read."""

import errno
import threading

from tests.faults.rig import KAFKA_STORAGE_ERROR, send_produce
from tests.support.batches import Record, batch, now_ms, read_records
from tests.support.client import produced
from tests.support.core import ledgers_of
from tests.support.error_codes import Error
from tests.support.group_client import commit_topic
from tests.support.polling import eventually


def test_nobody_sees_a_record_before_its_sync(rig):
    producer = rig.start()
    reader = rig.connect()
    topic = producer.create_topic()
    timestamp = now_ms()
    producer.append(topic, batch(Record(b"synced", timestamp=timestamp)))
    assert reader.read_values(topic) == [b"synced"]

    with rig.disk.holding_journal_syncs() as wait_for_sync:
        send_produce(producer, topic, batch(Record(b"unsynced", timestamp=timestamp + 1)))
        wait_for_sync()
        result = reader.fetch(topic)
        assert ([record.value for record in read_records(result.records)], result.high_watermark) == ([b"synced"], 1)
        assert not reader.fetch(topic, 1).records
        assert reader.offset_range(topic) == (0, 1)
        assert reader.list_offset(topic, timestamp + 1).offset == -1
        assert producer.stays_silent()

    assert produced(producer.receive()).base_offset == 1
    assert reader.read_values(topic) == [b"synced", b"unsynced"]


def test_the_answer_to_a_duplicate_waits_for_the_sync_of_the_original(rig):
    first, second = rig.start(), rig.connect()
    topic = first.create_topic()
    records = batch(b"once", producer=(first.init_producer().producer_id, 0, 0))

    with rig.disk.holding_journal_syncs() as wait_for_sync:
        send_produce(first, topic, records)
        wait_for_sync()
        send_produce(second, topic, records)
        assert second.stays_silent(0.3)

    results = [produced(client.receive()) for client in (first, second)]
    assert [(result.error_code, result.base_offset) for result in results] == [(Error.NONE, 0)] * 2
    assert first.read_values(topic) == [b"once"]


def test_a_duplicate_fails_with_its_original(rig):
    first, second = rig.start(), rig.connect()
    topic = first.create_topic()
    records = batch(b"once", producer=(first.init_producer().producer_id, 0, 0))

    with rig.disk.failing("sync", ".journal", errno.EIO):
        with rig.disk.holding_journal_syncs() as wait_for_sync:
            send_produce(first, topic, records)
            wait_for_sync()
            send_produce(second, topic, records)
            assert second.stays_silent(0.3)
        results = [produced(client.receive()) for client in (first, second)]

    assert [(result.error_code, result.base_offset) for result in results] == [(KAFKA_STORAGE_ERROR, -1)] * 2


def test_nobody_sees_a_commit_before_its_sync(rig):
    committer, reader = rig.start(), rig.connect()
    topic = committer.create_topic()
    committer.wait_for_coordinator()

    with rig.disk.holding_journal_syncs() as wait_for_sync:
        committer.send("OffsetCommit", 9, group_id="group", topics=[commit_topic(topic, {0: 7})])
        wait_for_sync()
        reader.send("OffsetFetch", 7, group_id="group", topics=None)
        assert reader.stays_silent(0.3)
        assert committer.stays_silent(0)

    assert committer.receive().topics[0].partitions[0].error_code == Error.NONE
    assert reader.receive().topics[0].partitions[0].committed_offset == 7


def test_the_event_loop_never_syncs(rig):
    settings = ledgers_of(2)
    client = rig.start(**settings)
    topic = client.create_topic()
    client.append(topic, batch(b"before the crash"))
    rig.crash()
    rig.disk.syncing_threads.clear()  # The first start made the data directory, before it had anyone to serve.

    client = rig.start(**settings)
    client.wait_for_coordinator()
    client.append(topic, *[batch(b"rolled")] * 5)
    assert client.commit("group", topic, 1) == Error.NONE
    ledger = rig.file_holding(b"before the crash")
    client.delete_topic(topic)
    eventually(lambda: not ledger.exists())
    rig.stop()

    assert rig.disk.syncing_threads
    assert rig.loop_thread not in rig.disk.syncing_threads


def test_what_is_not_in_the_page_cache_is_read_on_another_thread(rig, monkeypatch):
    client = rig.start()
    topic = client.create_topic()
    client.append(topic, batch(b"cold"))
    rig.stop()
    client = rig.start()
    assert client.offset_range(topic) == (0, 1)
    readers, read = set(), rig.disk.read
    monkeypatch.setattr(rig.disk, "read_cached", lambda *_: None)
    monkeypatch.setattr(rig.disk, "read", lambda *place: readers.add(threading.current_thread()) or read(*place))

    assert client.read_values(topic) == [b"cold"]
    assert readers
    assert rig.loop_thread not in readers
