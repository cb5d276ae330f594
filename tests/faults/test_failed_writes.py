"""A disk that is full or failing refuses writes, loses nothing, and is used again when it recovers."""

import errno

import pytest

from tests.faults.rig import KAFKA_STORAGE_ERROR, produce_until_accepted, send_produce
from tests.support.batches import batch
from tests.support.client import produced
from tests.support.core import ledgers_of
from tests.support.error_codes import Error
from tests.support.polling import eventually

REFUSED = (KAFKA_STORAGE_ERROR, -1)


def outcome(result):
    return result.error_code, result.base_offset


def numbered_batches(client, count):
    producer_id = client.init_producer().producer_id
    values = [b"value-%d" % number for number in range(count)]
    return values, [batch(value, producer=(producer_id, 0, number)) for number, value in enumerate(values)]


def test_produces_are_refused_below_the_reserve_while_fetches_and_commits_go_on(rig):
    client = rig.start(minFreeDiskMB=10)
    topic = client.create_topic()
    client.wait_for_coordinator()
    client.append(topic, batch(b"first"))

    rig.disk.reported_free_bytes = 9 * 2**20
    # The broker looks at the free space a few times a second.
    refusal = eventually(lambda: client.produce(topic, batch(b"meanwhile")), lambda result: result.error_code)
    assert outcome(refusal) == REFUSED
    assert "minFreeDiskMB" in refusal.error_message
    stored = client.read_values(topic)
    assert stored[0] == b"first"
    assert outcome(client.produce(topic, batch(b"refused"))) == REFUSED
    assert client.commit("group", topic, 1) == Error.NONE

    rig.disk.reported_free_bytes = 11 * 2**20
    assert produce_until_accepted(client, topic, batch(b"last")) == len(stored)
    assert client.read_values(topic) == [*stored, b"last"]


@pytest.mark.parametrize(
    ("journal", "operation", "suffix", "error_number"),
    [
        (True, "write", "", errno.ENOSPC),
        (True, "write", ".ledger", errno.ENOSPC),
        (True, "write", ".journal", errno.EIO),
        (True, "sync", ".journal", errno.EIO),
        (True, "sync", "", errno.ENOSPC),
        (False, "write", "", errno.ENOSPC),
    ],
)
def test_a_failed_write_is_retriable_loses_nothing_and_heals(rig, journal, operation, suffix, error_number):
    client = rig.start(journalSyncData=journal)
    topic = client.create_topic()
    values, batches = numbered_batches(client, 3)
    client.append(topic, batches[0])

    with rig.disk.failing(operation, suffix, error_number):
        assert outcome(client.produce(topic, batches[1])) == REFUSED
        assert client.read_values(topic)[0] == values[0]

    assert [produce_until_accepted(client, topic, each) for each in batches[1:]] == [1, 2]
    assert client.read_values(topic) == values
    rig.stop()
    assert rig.start(journalSyncData=journal).read_values(topic) == values


def test_a_broker_that_stops_on_a_full_disk_keeps_what_it_acknowledged(rig):
    client = rig.start()
    topic = client.create_topic()
    client.append(topic, batch(b"kept"))

    with rig.disk.failing("write", "", errno.ENOSPC):
        assert outcome(client.produce(topic, batch(b"refused"))) == REFUSED
        rig.stop()

    client = rig.start()
    assert client.append(topic, batch(b"next")) == 1
    assert client.read_values(topic) == [b"kept", b"next"]


def test_a_ledger_that_fails_its_sync_moves_to_a_new_file(rig):
    client = rig.start(**ledgers_of(2))
    topic = client.create_topic()
    values, batches = numbered_batches(client, 3)
    client.append(topic, batches[0])
    path = rig.file_holding(values[0])
    old_inode = path.stat().st_ino

    with rig.disk.failing("sync", path.name, errno.EIO):
        client.produce(topic, batches[1])  # It fills the ledger, and races the sync of the seal.
        eventually(lambda: path.stat().st_ino != old_inode)

    assert [produce_until_accepted(client, topic, each) for each in batches[1:]] == [1, 2]
    assert client.read_values(topic) == values


def test_produces_behind_a_failed_one_all_fail_and_can_be_sent_again_in_order(rig):
    client = rig.start()
    topic = client.create_topic()
    values, batches = numbered_batches(client, 6)
    client.append(topic, batches[0])
    journal = rig.files(".journal")[-1]

    # Only that one sync fails: the journal's next file would take the later batches.
    with rig.disk.failing("sync", journal.name, errno.EIO):
        with rig.disk.holding_journal_syncs() as wait_for_sync:
            send_produce(client, topic, batches[1])
            wait_for_sync()
            for each in batches[2:]:
                send_produce(client, topic, each)
            assert client.stays_silent()
        assert [outcome(produced(client.receive())) for _ in batches[1:]] == [REFUSED] * 5

    assert [produce_until_accepted(client, topic, each) for each in batches[1:]] == [1, 2, 3, 4, 5]
    assert client.read_values(topic) == values


def test_a_commit_that_fails_is_not_acknowledged_and_the_one_before_it_stays(rig):
    client = rig.start()
    topic = client.create_topic()
    client.wait_for_coordinator()
    assert client.commit("group", topic, 1) == Error.NONE

    with rig.disk.failing("write", "", errno.ENOSPC):
        assert client.commit("group", topic, 2) == Error.NOT_COORDINATOR

    client.wait_for_coordinator()
    assert client.committed("group", topic).committed_offset == 1
    assert client.commit("group", topic, 2) == Error.NONE
