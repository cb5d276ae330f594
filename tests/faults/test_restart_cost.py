"""A restart does not read the log again, and still knows its producers."""

from contextlib import suppress

from kop.ledger.index import LedgerIndex
from tests.support.batches import batch
from tests.support.polling import eventually

ENTRY_SIZE = 50_000
ENTRIES = 100
LOG_SIZE = ENTRY_SIZE * ENTRIES


def fill(client):
    """Returns the topic and its last batch."""
    topic = client.create_topic()
    producer_id = client.init_producer().producer_id
    batches = [batch(b"." * ENTRY_SIZE, producer=(producer_id, 0, number)) for number in range(ENTRIES)]
    client.append(topic, *batches)
    return topic, batches[-1]


def bytes_read_by_a_restart(rig, topic, last_batch):
    rig.disk.bytes_read.clear()
    assert rig.start().append(topic, last_batch) == ENTRIES - 1
    return rig.disk.bytes_read


def test_after_a_clean_stop_no_entry_is_read(rig):
    topic, last_batch = fill(rig.start())
    rig.stop()

    assert bytes_read_by_a_restart(rig, topic, last_batch).total() < ENTRY_SIZE


def test_after_a_crash_only_what_follows_the_snapshot_and_the_checkpoint_is_read(rig, monkeypatch):
    monkeypatch.setattr("kop.partition.snapshots.SNAPSHOT_INTERVAL_MS", 0)
    monkeypatch.setattr("kop.ledger.local.store.CHECKPOINT_INTERVAL_MS", 0)
    topic, last_batch = fill(rig.start(retentionCheckIntervalInSeconds=0.05))

    def last_indexed_offset():
        indexes = [LedgerIndex.unpack(path.read_bytes(), 2 * LOG_SIZE, "") for path in rig.files(".index")]
        return max((index.find_offset(ENTRIES).offset for index in indexes), default=0)

    def journal_is_empty():
        with suppress(FileNotFoundError):  # A checkpoint may be removing it.
            return sum(path.stat().st_size for path in rig.files(".journal")) < ENTRY_SIZE

    eventually(last_indexed_offset, lambda offset: offset == ENTRIES - 1)  # The index is saved with each snapshot.
    eventually(journal_is_empty)
    rig.crash()

    assert bytes_read_by_a_restart(rig, topic, last_batch).total() < LOG_SIZE / 10


def test_after_a_crash_with_no_snapshot_the_entries_are_read(rig):
    topic, last_batch = fill(rig.start())
    rig.crash()

    assert bytes_read_by_a_restart(rig, topic, last_batch)[".ledger"] >= LOG_SIZE
