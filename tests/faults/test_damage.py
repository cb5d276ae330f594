"""Damage is reported with file and position, and is never served, skipped or cut away. What is derived is rebuilt."""

import os
import re

import pytest

from kop.errors import StartupError
from tests.faults.rig import KAFKA_STORAGE_ERROR, flip, flipped
from tests.support.batches import batch, read_records
from tests.support.error_codes import Error

VALUES = [b"value-%02d" % number + b"." * 10_000 for number in range(20)]
BAD = 10


def fill(rig, **settings):
    """Partition 0 gets VALUES, one in each entry and enough for several index points. Partition 1 gets one record."""
    client = rig.start(**settings)
    topic = client.create_topic(2)
    producer_id = client.init_producer().producer_id
    batches = [batch(value, producer=(producer_id, 0, number)) for number, value in enumerate(VALUES)]
    client.append(topic, *batches)
    client.append(topic, batch(b"neighbour"), partition=1)
    return topic, batches


def assert_neighbour_works(client, topic):
    client.append(topic, batch(b"more"), partition=1)
    assert client.read_values(topic, partition=1) == [b"neighbour", b"more"]


def read_until_refused(client, topic):
    values = []
    while (result := client.fetch(topic, len(values))).error_code == Error.NONE:
        assert result.records, "the log ended without an error"
        values += [record.value for record in read_records(result.records)]
    assert result.error_code == Error.CORRUPT_MESSAGE
    return values


def reported_position(text, path):
    report = re.search(rf"{re.escape(repr(str(path)))} is damaged at position (\d+)", text)
    assert report, text
    return int(report[1])


def entry_bounds(path, number):
    """Where in the file the previous value ends, and where this one starts."""
    data = path.read_bytes()
    return data.index(VALUES[number - 1]) + len(VALUES[number - 1]), data.index(VALUES[number])


@pytest.mark.parametrize("harm", [flip, os.truncate])
def test_a_damaged_ledger_serves_what_precedes_the_damage_and_is_left_as_it_is(rig, caplog, harm):
    topic, _ = fill(rig)
    rig.stop()
    path = rig.file_holding(VALUES[BAD])
    low, high = entry_bounds(path, BAD)
    harm(path, high + 100)
    damaged = path.read_bytes()

    client = rig.start()
    assert read_until_refused(client, topic) == VALUES[:BAD]
    assert low <= reported_position(caplog.text, path) < high
    assert client.offset_range(topic) == (0, len(VALUES))
    assert client.append(topic, batch(b"next")) == len(VALUES)
    assert_neighbour_works(client, topic)
    rig.stop()
    assert path.read_bytes() == damaged


def test_a_consumer_can_seek_past_damage(rig):
    topic, _ = fill(rig)
    rig.stop()
    path = rig.file_holding(VALUES[BAD])
    flip(path, entry_bounds(path, BAD)[1])

    client = rig.start()
    assert read_until_refused(client, topic) == VALUES[:BAD]
    assert client.read_values(topic, BAD + 5) == VALUES[BAD + 5 :]


def test_a_ledger_with_a_damaged_header_is_not_served(rig, caplog):
    topic, _ = fill(rig)
    rig.stop()
    path = rig.file_holding(VALUES[0])
    flip(path, 12)

    client = rig.start()
    assert read_until_refused(client, topic) == []
    assert reported_position(caplog.text, path) == 0
    assert_neighbour_works(client, topic)


def test_a_missing_ledger_file_is_reported_and_served_again_once_it_is_back(rig, caplog, tmp_path):
    topic, _ = fill(rig)
    rig.stop()
    path = rig.file_holding(VALUES[0])
    path.rename(tmp_path / "elsewhere")

    client = rig.start()
    assert read_until_refused(client, topic) == []
    assert f"{str(path)!r} is missing" in caplog.text
    assert client.offset_range(topic) == (0, len(VALUES))
    assert_neighbour_works(client, topic)
    (tmp_path / "elsewhere").rename(path)
    assert client.read_values(topic) == VALUES


@pytest.mark.parametrize("harm", [flip, os.truncate, lambda path, _: path.unlink()], ids=["flip", "cut", "remove"])
def test_an_index_is_rebuilt(rig, harm):
    topic, _ = fill(rig)
    rig.stop()
    path = rig.file_holding(VALUES[0]).with_suffix(".index")
    whole = path.read_bytes()
    harm(path, len(whole) // 2)

    assert rig.start().read_values(topic, 13) == VALUES[13:]
    assert path.read_bytes() == whole


def test_a_damaged_index_is_reported_by_its_file(rig, caplog):
    topic, _ = fill(rig)
    rig.stop()
    path = rig.file_holding(VALUES[0]).with_suffix(".index")
    flip(path, 20)

    rig.start().read_values(topic, 13)
    assert reported_position(caplog.text, path) == 0


def test_a_damaged_snapshot_is_reported_and_rebuilt(rig, caplog):
    topic, batches = fill(rig)
    rig.stop()
    name = f"{topic.id.hex}-0"
    whole = rig.stored("/snapshots")[name]
    rig.store("/snapshots", name, flipped(whole, len(whole) - 1))

    client = rig.start()
    assert client.append(topic, batches[-2]) == len(VALUES) - 2
    assert client.read_values(topic) == VALUES
    assert f"/snapshots/{name} is damaged at position 0" in caplog.text
    rig.stop()
    assert rig.stored("/snapshots")[name] == whole


def test_a_damaged_manifest_is_replaced(rig):
    topic, _ = fill(rig)
    rig.stop()
    path = rig.directory / "manifest"
    whole = path.read_bytes()
    flip(path, len(whole) // 2)

    assert rig.start().read_values(topic) == VALUES
    rig.stop()
    assert path.read_bytes() == whole


@pytest.mark.parametrize("harm", [flip, os.truncate, lambda path, _: path.unlink()], ids=["flip", "cut", "remove"])
def test_the_tail_of_a_ledger_is_rebuilt_from_the_journal(rig, harm):
    topic, batches = fill(rig)
    rig.crash()
    path = rig.file_holding(VALUES[BAD])
    harm(path, entry_bounds(path, BAD)[1])

    client = rig.start()
    assert client.read_values(topic) == VALUES
    assert client.append(topic, batches[-1]) == len(VALUES) - 1


@pytest.mark.parametrize("journal", [True, False])
def test_a_torn_last_write_is_dropped_and_can_be_sent_again(rig, journal):
    topic, batches = fill(rig, journalSyncData=journal)
    rig.crash()
    for suffix in (".ledger", ".journal") if journal else (".ledger",):
        path = rig.file_holding(VALUES[-1], suffix)
        os.truncate(path, entry_bounds(path, len(VALUES) - 1)[1] + 100)

    client = rig.start(journalSyncData=journal)
    assert client.read_values(topic) == VALUES[:-1]
    assert client.append(topic, batches[-1]) == len(VALUES) - 1
    assert client.read_values(topic) == VALUES


def test_damage_inside_the_journal_is_reported_and_the_ledgers_copy_is_used(rig, caplog):
    topic, _ = fill(rig)
    rig.crash()
    path = rig.file_holding(VALUES[BAD], ".journal")
    low, high = entry_bounds(path, BAD)
    flip(path, high)

    assert rig.start().read_values(topic) == VALUES
    assert low <= reported_position(caplog.text, path) < high


def test_damage_to_both_copies_of_a_tail_stops_only_its_partition(rig, caplog):
    topic, _ = fill(rig)
    rig.crash()
    ledger = rig.file_holding(VALUES[BAD])
    low, high = entry_bounds(ledger, BAD)
    for path in (ledger, rig.file_holding(VALUES[BAD], ".journal")):
        flip(path, entry_bounds(path, BAD)[1])
    damaged = ledger.read_bytes()

    client = rig.start()
    assert client.fetch(topic, BAD).error_code == Error.CORRUPT_MESSAGE
    assert client.produce(topic, batch(b"refused")).error_code == KAFKA_STORAGE_ERROR
    assert low <= reported_position(caplog.text, ledger) < high
    assert_neighbour_works(client, topic)
    rig.stop()
    assert ledger.read_bytes() == damaged


def test_damage_that_hides_which_ledgers_the_journal_wrote_stops_the_start(rig):
    topic, _ = fill(rig)
    rig.crash()
    path = rig.file_holding(VALUES[BAD], ".journal")
    low, high = entry_bounds(path, BAD)
    in_the_groups_header = low + 4
    flip(path, in_the_groups_header)

    with pytest.raises(StartupError) as refusal:
        rig.start()
    assert low <= reported_position(str(refusal.value), path) < high

    flip(path, in_the_groups_header)
    assert rig.start().read_values(topic) == VALUES


def test_a_missing_journal_file_stops_the_start(rig):
    fill(rig)
    rig.crash()
    path = rig.file_holding(VALUES[0], ".journal")
    path.unlink()

    with pytest.raises(StartupError, match=re.escape(f"{str(path)!r} is missing")):
        rig.start()


def test_missing_metadata_stops_the_start_and_the_ledgers_stay(rig):
    fill(rig)
    rig.stop()
    ledgers = {path: path.read_bytes() for path in rig.files(".ledger")}
    (rig.directory / "metadata.db").unlink()

    for _ in range(2):
        with pytest.raises(StartupError, match="the metadata that describes them is gone"):
            rig.start()
    assert {path: path.read_bytes() for path in rig.files(".ledger")} == ledgers


def test_a_draft_that_a_crash_left_goes_with_its_ledger(rig):
    topic, _ = fill(rig)
    rig.stop()
    ledger = rig.file_holding(VALUES[0])
    for suffix in (".index.new", ".ledger.new"):
        ledger.with_suffix(suffix).write_bytes(b"half written")

    rig.start().delete_topic(topic)
    assert list(ledger.parent.iterdir()) == []
